"""vLLM's engine initialisation and piecewise graphs."""


def install() -> None:
    pass
