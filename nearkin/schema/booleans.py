"""True and false as databases and spreadsheets write them."""

# After the first line come the words of spreadsheets in other languages.
_TRUE = (
    "true t yes y on 1 1.0",
    "wahr vrai verdadero verdadeiro vero waar sant sann sand tosi prawda pravda igaz истина ja oui sí sì sim да",
)
_FALSE = (
    "false f no n off 0 0.0",
    "falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda hamis ложь nein nee non não нет",
)
_MEANINGS = {word: lines is _TRUE for lines in (_TRUE, _FALSE) for line in lines for word in line.split()}


def truth(value: object) -> bool | None:
    """None for a value that spells neither."""
    return _MEANINGS.get(str(value).strip().lower()) if isinstance(value, str | int | float) else None
