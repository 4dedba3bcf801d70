"""GSMCopula's held-out density on four UCI tables, against a neural spline flow.

The flow's figures are for zuko's NSF with 5 transforms of 2 x 128 units, after 4,000
Adam steps on batches of 256, at its best checkpoint on a tenth of the training rows.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from timing import print_header, print_row

from sklearn_gsm import GSMCopula

# Nats per test row, and the seconds of the fit on one thread.
FLOW = {
    "magic": (-4.08, 83),
    "power": (-3.40, 62),
    "kin8nm": (-10.53, 79),
    "landsat": (4.57, 182),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds density/")
    folder = parser.parse_args().data / "density"
    print_header("Table", "GSMCopula", "Components", "Fit", "Flow", "Its fit")
    for name, (of_flow, seconds_of_flow) in FLOW.items():
        data, start = np.load(folder / f"{name}.npz"), time.process_time()
        model = GSMCopula(random_state=0).fit(data["train"])
        seconds = time.process_time() - start
        ours = (
            f"{model.score(data['test']):.2f}",
            model.n_components_,
            f"{seconds:.1f} s",
        )
        print_row(name, *ours, f"{of_flow:.2f}", f"{seconds_of_flow} s")
