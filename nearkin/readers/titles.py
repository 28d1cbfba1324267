"""Titles that a program, and not an author, left in a file's properties."""

import re

_JUNK = re.compile(
    r"""
    \W* | [\d\W_]{5,} | [0-9a-f-]{16,}
    | \(? (?: untitled | unknown | unnamed | no\ title | title | none | null | anonymous | unspecified | unbenannt
            | ohne\ titel | sans\ (?:titre|nom) | sin\ título | senza\ titolo | без\ (?:названия|имени) | 無題 | 无标题
            | (?:new\ |untitled\ |word\ |pdf\ |scanned\ )? (?:do[ck]ument|presentation|spreadsheet)
            | powerpoint[\ -]pr[eä]sentation | présentation\ powerpoint | slide | folie | layout | book | sheet | scan
      ) [\ _-]* \d* \)?
    | (?: about:\w | [a-z]+:// | [a-z]:\\ | \\\\ | /\S+/ | microsoft\ (?:office\ )?(?:word|powerpoint|excel)\ -\  ) .*
    | .* \. (?: do[ct][xm]? | pdf | rtf | txt | od[tps] | pptx? | xlsx? | dvi | tex | e?ps | indd | qx[dp] | p65 | pmd
              | fm | cdr | ai | pages | wpd | exe | tmp | html? | xml | tiff? | jpe?g | png )
    """,
    re.IGNORECASE | re.VERBOSE,
)


def meant(title: str) -> str:
    """The title, or nothing if it is a placeholder, an address or the name of a file."""
    title = " ".join(title[:2000].replace("\0", " ").split())
    return "" if _JUNK.fullmatch(title) else title
