-- For RAYDOCK_STREAM_UPLOADS. A chunked body states no length for a rule to test, so this counts
-- it as it passes.

local limit = tonumber(os.getenv("MAX_BODY_BYTES"))
local refusal = string.format(
    '{"error": "The body is over %d bytes. RAYDOCK_MAX_BODY_BYTES raises the limit."}', limit)

local BodyLimit = {id = "body limit", flags = filter.FLT_CFG_FL_HTX}
BodyLimit.__index = BodyLimit

function BodyLimit:new()
    return setmetatable({seen = 0}, BodyLimit)
end

function BodyLimit:start_analyze(txn, channel)
    if not channel:is_resp() and txn.f:req_hdr_cnt("content-length") == 0 then
        filter.register_data_filter(self, channel)
    end
end

function BodyLimit:http_payload(txn, message)
    self.seen = self.seen + #(message:body(0) or "")
    if self.seen > limit then
        filter.unregister_data_filter(self, message.channel)
        txn:done({status = 413, headers = {["content-type"] = {"application/json"}}, body = refusal})
    end
end

core.register_filter("body-limit", BodyLimit, function(filter) return filter end)
