"""Train the bundled stasm77: the thesis's frontal HAT model (8.9)."""

from dataclasses import replace

from data import arguments, bundled, muct

import lineament
from lineament.progress import bars

CARD = {
    "name": "stasm77",
    "data": "MUCT (Milborrow, Morkel and Nicolls 2010), cameras a, b, d and e and their mirror "
    "images, less 5% of the people, who tune and calibrate it. Points 4, 8, 13, 14, 15, 28, 29 and "
    "49 are model-labelled",
    "terms": "Academic use only, as MUCT's terms require",
    "recipe": "python recipes/stasm77.py DATA",
}

if __name__ == "__main__":
    options = arguments(__doc__, bundled("stasm77"))
    model = lineament.train(muct(options.data, "abde"), "hat", progress=bars)
    replace(model, card={**model.card, **CARD}).save(options.output)
