"""Everyday words. A query's scores are measured against them, and an inventory takes its names from them.

A clear picture of a familiar object is close to every text that is at all related, so it would be the best match for
queries about its parts, its contents and its neighbours. Each segment therefore gets a baseline: its similarity to the
everyday words that fit it best.
"""

from torch import Tensor

_CLOSEST = 5  # words averaged; enough that a query which is itself in the vocabulary can still beat them


def _listed(text: str) -> tuple[str, ...]:
    return tuple(" ".join(word.split()) for word in text.split(","))


SURFACES = _listed("""
wall, floor, ceiling, wooden floor, tiled wall, carpet, brick wall, ground, pavement, road, grass, sky, water,
shadow, blurry background, table top, countertop, baseboard, stairs, gravel, darkness, night sky, distant landscape,
wall panel, marble, glare, blur, corner of a room, corridor
""")
PARTS = _listed("""
handle, leg of furniture, lid, label, logo, button, cable, pipe, wheel, hinge, frame, edge, eye, face, arm,
foot, hair, fur, fabric, wood, metal, plastic, glass, paper, stone, leaf, stripe, hole, reflection
""")
THINGS = _listed("""
door, window, curtain, blinds, rug, radiator, air conditioner, light switch, power outlet, ceiling light,
chandelier, floor lamp, table lamp, fan, fireplace, mirror, picture, poster, clock, television,
chair, armchair, office chair, stool, bench, sofa, ottoman, dining table, coffee table, side table, desk, bed,
nightstand, wardrobe, chest of drawers, cabinet, shelf, bookshelf, cushion, pillow, blanket, towel,
sink, faucet, toilet, bathtub, shower, washing machine, refrigerator, oven, stove, range hood, microwave,
dishwasher, kettle, toaster, coffee machine, trash can,
pot, pan, bowl, plate, cup, mug, drinking glass, bottle, jar, can, teapot, tray, cutting board, knife, fork,
spoon, cloth, sponge, soap,
fruit, vegetable, meat, fish, bread, cake, soup, rice, salad, cheese, egg, sauce, snack, candy, drink,
potted plant, flower, vase, candle, sculpture, figurine, toy, doll, stuffed animal, ball, book, magazine,
notebook, pen, box, basket, bag, backpack, suitcase, package, bucket,
computer, laptop, monitor, keyboard, phone, camera, speaker, remote control, printer, headphones, musical
instrument, tool, machine, ladder, broom, rope,
person, hand, shirt, coat, hat, shoe, glasses, watch, dog, cat, bird, animal,
tree, bush, hedge, rock, building, roof, fence, gate, column, street light, sign, notice board, statue,
fountain, parasol, car, truck, bicycle, motorcycle, boat,
air vent, pendant lamp, wall lamp, desk lamp, smoke detector, thermostat, painting, whiteboard, dining chair,
lounge chair, bar stool, console table, dressing table, sideboard, kitchen cabinet, headboard, coat rack, towel rail,
flower pot, houseplant, bouquet, ornament, bedspread, doormat, railing, bollard, lamp post, planter, bus stop, bridge,
swing, barrel, crate, pallet, workbench, filing cabinet, locker, projector, tablet computer
""")
# A scene stores these words' embeddings in this order, so changing them needs a new format version.
VOCABULARY = (*SURFACES, *PARTS, *THINGS)

# Things that few scenes have. Their best scores show what an absent thing can get by chance in a given scene.
UNLIKELY = _listed("""
walrus, volcano, harp, submarine, pretzel, hot air balloon, anvil, flamingo, roller skate, lighthouse,
microscope, accordion, tractor, jellyfish, sombrero, cannon, wheelchair, lobster, canoe, chainsaw, hamburger,
igloo, trombone, zebra, parking meter, dartboard, ironing board, boxing glove, bird cage, pool table,
artichoke, stethoscope
""")

NONSENSE = ("wnqk", "hbrzu", "oaxlfe", "tdgjmiv", "syepcwhn", "kuvbxrqal")


def baselines(table: Tensor, words: Tensor) -> Tensor:
    """Each segment's baseline [S]: the mean cosine similarity of its row of `table` to the closest of `words`."""
    return (table @ words.T).topk(_CLOSEST).values.mean(1)
