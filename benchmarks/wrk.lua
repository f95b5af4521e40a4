-- Posts the lines of a file in turn, and prints one line of JSON at the end.

local requests, sent = {}, 0

function init(args)
    wrk.headers["Content-Type"] = "application/json"
    for body in io.lines(args[1]) do
        table.insert(requests, wrk.format("POST", nil, nil, body))
    end
end

function request()
    sent = sent + 1
    return requests[sent % #requests + 1]
end

function done(summary, latency)
    local errors = summary.errors
    print(string.format('{"rate": %f, "p99_ms": %f, "errors": %d}',
        summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
        errors.connect + errors.read + errors.write + errors.status))
end
