"""Views of the report's tables that make an assertion short."""


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def kernel_calls(trace):
    return dict(pick(trace.report["kernels"], "name", "calls"))
