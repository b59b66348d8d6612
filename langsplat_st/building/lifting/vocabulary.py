"""How well everyday words fit a segment, which a query has to beat.

A clear picture of a familiar thing is near to every text that is at all related, and would otherwise win
queries for its parts, its contents and its neighbours.
"""

from torch import Tensor

_CLOSEST = 10  # so that a query which is itself one of the words loses little by it

_WORDS = """
wall floor ceiling door window curtain carpet tile brick wood metal glass plastic fabric paper stone fur
shadow light sky grass tree plant flower leaf road building fence
table chair sofa bed desk shelf cabinet drawer counter bench stool lamp mirror picture clock pillow blanket
towel basket box bag bin vase candle book magazine sign label sticker
sink tap stove oven fridge microwave kettle toaster pot pan lid bowl plate cup mug bottle jar can tray
knife fork spoon cloth sponge soap
food fruit vegetable meat fish bread cake soup rice salad cheese egg sauce snack drink water
person hand face leg hair shirt coat hat shoe glasses watch toy doll ball figurine statue animal dog cat
bird
computer screen keyboard phone camera speaker cable switch pen tool handle wheel pipe rope car bicycle
machine
"""
VOCABULARY = tuple(_WORDS.split())


def baselines(table: Tensor, words: Tensor) -> Tensor:
    """[S]: each embedding's mean cosine to the closest of the words' embeddings."""
    return (table @ words.T).topk(_CLOSEST).values.mean(1)
