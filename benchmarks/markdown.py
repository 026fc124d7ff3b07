"""Markdown output, in the form that the docs use."""


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")


def format_percentages(rates):
    """Return the rates as percentages separated by slashes, such as "95.1 / 94.8"."""
    return " / ".join(f"{100 * rate:.1f}" for rate in rates)
