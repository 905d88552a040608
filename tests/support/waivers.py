import json
from datetime import UTC, datetime, timedelta


def day(from_today):
    return str(datetime.now(UTC).date() + timedelta(days=from_today))


def waiver(rule, path, subject, days=30, **overrides):
    defaults = {"reason": "Known upstream", "owner": "packaging", "expires": day(days)}
    return {"rule": rule, "path": path, "subject": subject, **defaults, **overrides}


def waiver_file(*waivers):
    return "waivers:\n" + "".join(f"  - {json.dumps(entry)}\n" for entry in waivers)
