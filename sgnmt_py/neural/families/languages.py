"""Language codes: those whose order a checkpoint relies on but does not store, and matching a user's code to them."""

from collections.abc import Collection
from typing import NamedTuple

from sgnmt_py.errors import SetupError
from sgnmt_py.languages import base_language

# mBART has the first 25 and mBART-50 all of them.
MBART = """
ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT lv_LV my_MM ne_NP nl_XX ro_RO
ru_RU si_LK tr_TR vi_VN zh_CN af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF
pt_XX sv_SE sw_KE ta_IN te_IN th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI
"""
M2M100 = {
    "m2m100": """
af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht hu hy id ig
ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so
sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu
""",
    "wmt21": "en ha is ja cs ru zh de",
}


class UndeclaredLanguagesError(SetupError):
    """Languages were given to a checkpoint that has none to choose from."""


def _variant(code: str) -> tuple[str, str]:
    """The language, and its script or region if the code has one."""
    return base_language(code), code.replace("-", "_").partition("_")[2]


def two_letter_code(code: str | None) -> str | None:
    """The ISO 639-1 code of a model's or a user's code, if we know one."""
    return base_language(code) if code and is_one_language(code) else None


def is_one_language(code: str) -> bool:
    """False for the groups that OPUS-MT names, such as `ROMANCE`, `gem` and `mul`."""
    return len(base_language(code)) == 2


def fits(wanted: str | None, code: str) -> bool:
    """Whether `code` is what the user asked for, if anything. Another script or region does not fit."""
    if wanted is None or wanted == code:
        return True
    return base_language(wanted) == base_language(code) and not (_variant(wanted)[1] and _variant(code)[1])


def choose(option: str, wanted: str | None, codes: Collection[str]) -> str:
    if wanted is not None and wanted in codes:
        return wanted
    same_variant = [code for code in codes if wanted and _variant(code) == _variant(wanted)]
    matches = same_variant or [code for code in codes if fits(wanted, code)]
    if len(matches) == 1:
        return matches[0]
    if wanted is None:
        problem = f"the model is multilingual, so it needs {option}"
    else:
        problem = f"{option} {wanted} is ambiguous" if matches else f"the model lacks {option} {wanted}"
    raise SetupError(f"{problem}; it has {', '.join(sorted(matches or codes)) or 'no language tokens'}")


class Named(NamedTuple):
    code: str  # as in `pt-BR`
    name: str  # in English, as in `Portuguese (Brazil)`


def named(given: str) -> Named:
    """From a code, or from the English name. A language that has no code is called what the user calls it."""
    from babel import Locale
    from babel.core import get_global

    english = Locale("en")
    stem, *variants = given.replace("-", "_").split("_")
    code = base_language(stem)
    if code not in english.languages:
        code = next((each for each, name in english.languages.items() if name.lower() == given.lower()), "")
        if not code and (len(stem) <= 3 and stem.islower()):
            raise SetupError(f"there is no language with the code {given!r}; give its English name, as in Icelandic")
        return Named(code.replace("_", "-"), english.languages[code]) if code else Named(given, given)
    usual = get_global("likely_subtags").get(code, "").split("_")
    scripts = [each.title() for each in variants if each.title() in english.scripts and each.title() not in usual]
    regions = [each.upper() for each in variants if each.upper() in english.territories]
    details = [english.scripts[each] for each in scripts] + [english.territories[each] for each in regions]
    name = english.languages[code] + (f" ({', '.join(details)})" if details else "")
    return Named("-".join([code, *scripts, *regions]), name)
