"""The examples at the end of a command's help."""


def examples(*commands: str) -> str:
    """Each is what follows `truready`, unless it has that word itself."""
    lines = (text if "truready " in text else f"truready {text}" for text in commands)
    # click does not rewrap a paragraph that starts with \b.
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)
