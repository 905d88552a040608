import json
from datetime import UTC, datetime, timedelta


def day(from_today):
    return str(datetime.now(UTC).date() + timedelta(days=from_today))


def waiver(rule, path, subject, days=30, **more):
    told = {"reason": "Known upstream", "owner": "packaging", "expires": day(days)}
    return {"rule": rule, "path": path, "subject": subject, **told, **more}


def waiver_file(*waivers):
    return "waivers:\n" + "".join(f"  - {json.dumps(each)}\n" for each in waivers)
