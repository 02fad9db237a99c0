"""A small English–Korean corpus of sentences, with names and numbers."""

from random import Random

NAMES = [("Tom", "톰", "은"), ("Mary", "메리", "는"), ("John", "존", "은")]
THINGS = [("apples", "사과"), ("pears", "배"), ("cookies", "쿠키"), ("hats", "모자"), ("chairs", "의자")]


def prose_pairs(count, seed=0):
    draw, pairs = Random(seed), []
    for _ in range(count):
        (name, 이름, 은), (friend, 친구, _) = draw.sample(NAMES, 2)
        (things, 물건), number = draw.choice(THINGS), draw.randrange(2, 60)
        choices = [
            (f"{name} likes {things}.", f"{이름}{은} {물건}를 좋아해."),
            (f"I gave {things} to {friend}.", f"나는 {친구}에게 {물건}를 줬어."),
            (f"We bought {number} {things}.", f"우리는 {물건}를 {number}개 샀어."),
            (f"Do you want {things}?", f"{물건}를 원하니?"),
            (f"{name} is tired.", f"{이름}{은} 피곤해."),
        ]
        pairs.append(draw.choice(choices))
    return pairs
