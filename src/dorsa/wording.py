"""Phrases that the library's messages and the commands share. It imports nothing, so ``dorsa --help`` stays quick."""


def counted(number: int, noun: str) -> str:
    """Such as "1 sample" or "1,200 samples"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
