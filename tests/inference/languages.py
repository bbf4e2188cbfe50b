"""A text in several scripts, and what typing in each must offer."""

import random

LINES = [
    "l'homme voit l'école et un élève aujourd'hui",
    "người Việt đi học tiếng Việt",
    "من می\u200cروم و او می\u200cرود به میز",
    "חייל של צה״ל ראה את ג׳ון",
    "वह किताब और ज़रूरी कक्षा",
    "나는 학교에 가고 공부를 하고",
    "Lily is happy with a beautiful umbrella",
    "ο κόσμος Straße istanbul",
]
OFFERS = {
    "l’hom": {"l’homme"},
    "L'HO": {"L'HOMME"},
    "voit l’ec": {"l’école"},
    "un Él": {"Élève"},
    "aujourd’": {"aujourd’hui"},
    "người Viê": {"Việt"},
    "người Viet": {"Việt"},
    "người Viế": set(),
    "nguo": {"người"},
    "Việt d": {"đi"},
    "من می\u200c": {"می\u200cروم", "می\u200cرود"},
    "من می\u200cر": {"می\u200cروم", "می\u200cرود"},
    "של צה״": {"צה״ל"},
    'של צה"': {'צה"ל'},
    "את ג'": {"ג'ון"},
    "वह कित": {"किताब"},
    "और जर": {"ज़रूरी"},
    "और कक्": {"कक्षा"},
    "나는 학": {"학교에", "하고"},
    "It was fun. Beauti": {"Beautiful"},
    "a Umbre": {"Umbrella"},
    "is HAP": {"HAPPY"},
    "lil": {"Lily"},
    "Ο ΚΟΣ": {"ΚΌΣΜΟΣ"},
    "STRASS": {"STRASSE"},
    "İst": {"İstanbul"},
}


def text(lines=240):
    return "".join(f"{line} .\n" for line in random.Random(0).choices(LINES, k=lines))
