"""The keys that type a text: one for each character, but two to five for a Korean syllable."""

import functools

_FIRST_SYLLABLE = 0xAC00
_LEADS = "ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ"
_VOWELS = "ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ"
_TAILS = ("", *"ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ")
# Each letter here takes the two keys after it, on the standard (dubeolsik) layout.
_DOUBLE = "ㅘㅗㅏ ㅙㅗㅐ ㅚㅗㅣ ㅝㅜㅓ ㅞㅜㅔ ㅟㅜㅣ ㅢㅡㅣ ㄳㄱㅅ ㄵㄴㅈ ㄶㄴㅎ ㄺㄹㄱ ㄻㄹㅁ ㄼㄹㅂ ㄽㄹㅅ ㄾㄹㅌ ㄿㄹㅍ ㅀㄹㅎ ㅄㅂㅅ"  # noqa: E501


def keys_of(text: str) -> str:
    """The keys that type the text.

    A word is matched by its keys, since on the way to 하고 the screen shows 학.
    """
    return text if text.isascii() else text.translate(_table())


@functools.cache
def _table() -> dict[int, str]:
    double = {ord(entry[0]): entry[1:] for entry in _DOUBLE.split()}
    syllables = (lead + vowel + tail for lead in _LEADS for vowel in _VOWELS for tail in _TAILS)
    return double | {
        code: letters.translate(double) for code, letters in enumerate(syllables, _FIRST_SYLLABLE)
    }
