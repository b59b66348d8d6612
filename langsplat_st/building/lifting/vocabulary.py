"""A baseline for each segment: its similarity to everyday words, which is subtracted from a query's similarity.

The embedding of a clear picture of a familiar object is close to every text that is at all related. Without the
baseline, that object would be the best match for queries about its parts, its contents and its neighbours.
"""

from torch import Tensor

_CLOSEST = 10  # words averaged; enough that a query which is itself in the vocabulary is hardly penalised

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
    """[S]: each segment embedding's mean cosine similarity to its closest word embeddings."""
    return (table @ words.T).topk(_CLOSEST).values.mean(1)
