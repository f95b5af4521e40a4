"""The names of time zones. AWS takes only IANA's canonical ones."""

from functools import cache
from importlib.resources import files

from raydock_runtime.documents.spelling import nearest

UTC = "UTC"


def canonical_zone(name: str) -> str:
    zones = _zones()
    if zones.get(name.lower()) == name:
        return name
    by_city = {key.rpartition("/")[2]: zone for key, zone in zones.items()}
    known = by_city | zones
    spelt = name.lower().replace(" ", "_")
    # An abbreviation or an offset is near to names that mean another place.
    close = nearest(spelt, list(zones)) if "/" in spelt else None
    meant = known.get(spelt if "/" in spelt or len(spelt) > 3 or spelt == "utc" else "")
    meant = meant or (close and zones[close])
    remedy = f"did you mean {meant}?" if meant else "write one such as Europe/Paris, or UTC"
    raise ValueError(f"{name!r} is not a time zone's name as AWS takes it; {remedy}")


@cache
def _zones() -> dict[str, str]:
    """The canonical name for each name and alias, in lower case."""
    zones, folder = {}, files("tzdata") / "zoneinfo"
    for line in (folder / "tzdata.zi").read_text("utf-8").splitlines():
        match line.split():
            case ["Z", name, *_] if "/" in name:
                zones[name.lower()] = name
            case ["L", name, alias]:
                zones[alias.lower()] = name
    # A country's own zone may be stored as an alias of its neighbour's.
    for line in (folder / "zone.tab").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            name = line.split("\t")[2]
            zones[name.lower()] = name
    return zones | {"utc": UTC}
