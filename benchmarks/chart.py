"""The throughput chart of docs/performance.md."""

import matplotlib.pyplot as plt

from benchmarks.peers import BASELINE, OURS

PEER_COLOURS = ["#4b5563", "#8b93a1", "#c2a878", "#c9ced6"]


def draw(panels, names, cells, path):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    shown = [name for name in names if name != BASELINE]
    colours = dict(zip(shown, ["#0d9488", *PEER_COLOURS], strict=False))
    figure, axes = plt.subplots(1, len(panels), figsize=(10, 6), sharey=True, layout="constrained")
    for axis, (title, ratios) in zip(axes, panels.items(), strict=True):
        for place, name in enumerate(shown):
            rows = [row for row, cell in enumerate(cells) if (name, *cell) in ratios]
            bars = axis.barh(
                [row + (place - len(shown) / 2 + 0.5) * 0.17 for row in rows],
                [ratios[name, *cells[row]] for row in rows],
                height=0.16,
                color=colours[name],
                label=name,
            )
            weight = "bold" if name == OURS else "normal"
            axis.bar_label(bars, fmt="%.2f", padding=2, fontsize=7.5, fontweight=weight)
        axis.axvline(1, color="#111827", linewidth=0.8, linestyle=":")
        axis.set_title(title)
        axis.set_xlabel("calls a second, where blocking sqlite3 is 1")
        axis.margins(x=0.1)
        axis.spines[["top", "right"]].set_visible(False)
    labels = [f"{call}\n{tasks} task{'s' * (tasks > 1)}" for call, tasks in cells]
    axes[0].set_yticks(range(len(cells)), labels)
    axes[0].invert_yaxis()
    figure.legend(
        *axes[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=len(shown),
        frameon=False,
    )
    figure.savefig(path, metadata={"Date": None, "Creator": None})
