"""The published choice data sets, as logs."""

import pandas as pd

import meanfield as mf
from tests.data.public import public


def travel_mode():
    trips = pd.read_csv(public("choice/modechoice.csv"), sep=";")
    trips["mode"] = trips["mode"].map({1: "air", 2: "train", 3: "bus", 4: "car"})
    wide = trips.pivot(index="individual", columns="mode", values=["gc", "ttme"])
    wide.columns = [f"{name}[{mode}]" for name, mode in wide.columns]
    chosen = trips.query("choice == 1").set_index("individual")
    return mf.read_log(wide.assign(to=chosen["mode"], hinc=chosen["hinc"]))


def swissmetro():
    trips = pd.read_csv(public("choice/swissmetro.dat"), sep="\t")
    trips = trips.query("PURPOSE in (1, 3) and CHOICE != 0")
    frame = pd.DataFrame({"to": trips["CHOICE"].map({1: "TRAIN", 2: "SM", 3: "CAR"})})
    for mode in ("TRAIN", "CAR", "SM"):
        frame[f"time[{mode}]"] = trips[f"{mode}_TT"] / 100
        frame[f"cost[{mode}]"] = trips[f"{mode}_CO"] / 100 * ((trips["GA"] == 0) | (mode == "CAR"))
        frame[f"available[{mode}]"] = trips[f"{mode}_AV"] * ((trips["SP"] != 0) | (mode == "SM"))
    return mf.read_log(frame)
