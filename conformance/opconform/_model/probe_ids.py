"""How a probe's id names its operator and group."""

PREFIX = "probe/"


def locate(case_id: str) -> tuple[str, str]:
    """The operator and the group that a probe's id names."""
    op, group, *_ = *case_id.removeprefix(PREFIX).split("/"), ""
    return op, group
