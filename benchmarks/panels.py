"""Simulated cohorts of raw FCS files on panels that labs use, with the truth about every event.

python benchmarks/panels.py PANEL FOLDER [--seed 0]
"""

import argparse
import re
from dataclasses import dataclass, field
from pathlib import Path

import immune_cells as cells
import instruments
import pandas as pd
from instruments import JUNK, VIABILITY

from cytotopics.fcs.writer import write_fcs
from cytotopics.seeds import rng_for


@dataclass(frozen=True)
class Panel:
    """`stains` reads `marker dye, ...`, and `scored` has lists of types to tell apart.

    A channel's label is `label`, filled in, unless the marker is in `typed`.
    """

    specimen: dict[str, float]
    stains: str
    scored: dict[str, str]
    label: str = "{marker}"
    typed: dict[str, str] = field(default_factory=dict)
    instrument: str = "flow"  # or spectral, or mass
    junk: tuple[float, float, float] = (0.04, 0.08, 0.03)  # dead, debris and doublets
    mouse: bool = False

    @property
    def dyes(self) -> dict[str, str]:
        return dict(stain.strip().split(" ", 1) for stain in self.stains.split(","))


_LYMPHOCYTES = "CD4 T, CD8 T, B, NK"
_PBMC = f"{_LYMPHOCYTES}, gd T, monocyte, cDC, pDC, basophil"
_CD4 = "CD4 naive, CD4 central memory, CD4 effector memory, CD4 Temra, Treg"
_CD8 = "CD8 naive, CD8 central memory, CD8 effector memory, CD8 Temra"
_B = "B naive, B unswitched memory, B switched memory, B double-negative, plasmablast"
_NK = "NK CD56bright, NK CD56dim"
_MONOCYTES = "classical monocyte, intermediate monocyte, non-classical monocyte"
_FRESH, _GATED = (0.003, 0.08, 0.03), (0, 0, 0)

PANELS = {
    "clinical": Panel(
        cells.PATIENT_BLOOD,
        """CD16 FITC, CD45RA PE, CD19 ECD, CD27 PC5.5, CD56 PE-Cy7, CD4 APC, CD8 A700, CD3 A750,
        HLA-DR PB, CD45 KrO""",
        {"lineages": f"neutrophil, monocyte, {_LYMPHOCYTES}"},
        label="{marker} {dye}",
        typed={"CD45RA": "45RA PE", "CD56": "CD56 PC7", "HLA-DR": "HLADR PB"},
        junk=_FRESH,
    ),
    "tbnk": Panel(
        cells.BLOOD,
        "CD3 FITC, CD16+CD56 PE, CD45 PerCP-Cy5-5, CD4 PE-Cy7, CD19 APC, CD8 APC-Cy7",
        {"lineages": f"neutrophil, monocyte, {_LYMPHOCYTES}"},
        typed={"CD16+CD56": "CD16+56"},
        junk=_FRESH,
    ),
    "spectral": Panel(
        cells.PBMC,
        """CD45RA BUV395, viability Live Dead Blue, CD16 BUV496, CD14 BUV563, CD141 BUV615,
        CD11c BUV661, CD56 BUV737, CD8 BUV805, CCR7 BV421, CD123 PB, IgD BV480, CD3 BV510,
        CD20 BV570, Va7.2 BV605, CD28 BV650, CD161 BV711, CXCR5 BV750, PD1 BV785, CD57 FITC,
        CD4 Spark Blue 550, CD45 PerCP, TCRgd PerCP-eFluor 710, CD25 PE, CD1c PE-CF594,
        CD19 PE-Cy5, CD127 PE-Cy7, CD27 APC, HLA-DR APC-Cy7, CD38 APC-Fire 810""",
        {
            "lineages": _PBMC,
            "subsets": f"{_CD4}, Tfh, {_CD8}, MAIT, NKT, {_B}, {_NK}, {_MONOCYTES}, cDC1, cDC2",
        },
        typed={"Va7.2": "TCR Va7.2", "TCRgd": "TCR gd", "CCR7": "CD197", "PD1": "PD-1"},
        instrument="spectral",
    ),
    "spleen": Panel(
        cells.SPLEEN,
        """CD45 BUV395, CD8 BUV737, B220 BUV496, SiglecF BV421, viability Zombie Aqua, Ly6C BV605,
        CD11b BV650, CD4 BV711, CD62L BV785, CD44 FITC, Ly6G PerCP-Cy5-5, FoxP3 PE, CD19 PE-CF594,
        CD11c PE-Cy7, NK1.1 APC, MHCII A700, TCRb APC-Cy7""",
        {
            "lineages": f"{_LYMPHOCYTES}, monocyte, cDC, pDC, neutrophil, eosinophil",
            "subsets": """CD4 naive, CD4 effector memory, Treg, CD8 naive, CD8 central memory,
                CD8 effector memory, NKT, classical monocyte, non-classical monocyte""",
        },
        typed={"MHCII": "I-A/I-E", "SiglecF": "Siglec-F", "CD8": "CD8a", "Ly6G": "Ly-6G"},
        mouse=True,
    ),
    "myeloid": Panel(
        cells.PBMC,
        """CD45 BUV395, CD16 BUV737, CD123 BV421, viability Zombie Aqua, CD11b BV605, CD141 BV711,
        HLA-DR BV785, CD3+CD19+CD56 FITC, CD33 PerCP-Cy5-5, CD1c PE, CD11c APC, CD14 APC-Cy7""",
        {"lineages": "monocyte, cDC, pDC, basophil", "subsets": f"{_MONOCYTES}, cDC1, cDC2"},
        label="{dye} - {marker}",
        typed={"CD3+CD19+CD56": "CD3/CD19/CD56", VIABILITY: "l/d"},
    ),
    "gated_cd4": Panel(
        cells.CD4_T,
        """CD3 BUV395, CD8 BUV737, CCR7 BV421, viability Zombie Aqua, CD27 BV605, PD1 BV711,
        CD45RA FITC, CD4 PerCP-Cy5-5, CD25 PE, CD127 PE-Cy7, CXCR5 APC, HLA-DR APC-Cy7""",
        {"lineages": "CD4 T", "subsets": f"{_CD4}, Tfh"},
        junk=_GATED,
    ),
    "gated_b": Panel(
        cells.B,
        """CD3 BUV395, CD27 BV421, viability Zombie Aqua, CD24 BV605, CD19 BV785, IgD FITC,
        IgM PerCP-Cy5-5, CD21 PE, CD11c PE-Cy7, CD38 APC, CD20 APC-Cy7""",
        {"lineages": "B", "subsets": _B},
        junk=_GATED,
    ),
    "mass_blood": Panel(
        cells.BLOOD,
        """CD45 Y89, CD123 Nd143, CD19 Nd144, CD4 Nd145, CD8 Nd146, CD11c Sm147, CD16 Nd148,
        CD45RO Sm149, CD45RA Nd150, CD161 Eu151, CD25 Eu153, CD27 Sm154, CD57 Gd155, CD28 Gd160,
        CD38 Dy161, CD56 Dy163, TCRgd Dy164, CCR7 Er167, CD14 Er168, CD3 Er170, CD20 Yb171,
        CD66b Yb172, HLA-DR Yb173, IgD Yb174, CD127 Yb176, viability Pt195""",
        {
            "lineages": f"{_PBMC}, neutrophil, eosinophil",
            "subsets": f"{_CD8}, Treg, B naive, B switched memory, {_NK}, {_MONOCYTES}",
        },
        label="{dye}_{marker}",
        typed={"CD8": "146Nd_CD8a", VIABILITY: "195Pt_Cisplatin"},
        instrument="mass",
    ),
    "marrow": Panel(
        cells.MARROW,
        """CD3 BUV395, CD16 BUV737, HLA-DR BV421, CD45 BV510, CD56 BV605, CD19 BV711, CD38 BV785,
        CD71 FITC, CD34 PerCP-Cy5-5, CD235a PE, CD10 PE-CF594, CD117 PE-Cy7, CD33 APC, CD15 A700,
        CD14 APC-Cy7""",
        {"lineages": "progenitor, erythroid, neutrophil, monocyte, T, B, NK"},
        typed={"CD235a": "GlyA"},
        junk=_FRESH,
    ),
    "tumour": Panel(
        cells.TUMOUR,
        """CD45 BUV395, CD8 BUV737, PD1 BV421, CD14 BV510, CD4 BV605, CD19 BV711, CD3 BV785,
        EpCAM FITC, CD15 PerCP-Cy5-5, CD56 PE, CD11b PE-Cy7, FoxP3 APC, HLA-DR A700,
        viability Zombie NIR""",
        {"lineages": f"unassigned, {_LYMPHOCYTES}, monocyte, neutrophil"},
        junk=(0.15, 0.2, 0.04),
    ),
}


def write_study(
    name: str, folder: Path, *, samples: int = 4, events: int = 15_000, seed: int = 0
) -> Path:
    """Write a panel's tubes, `truth.parquet`, and a study file with no settings, which is returned.

    The truth has each `sample`'s `event`s with their `types` from the broadest, as in
    `T/CD4 T/Treg`, or one of `JUNK`.
    """
    panel, truths = PANELS[name], []
    table, dyes = cells.MOUSE if panel.mouse else cells.HUMAN, panel.dyes
    paths = {
        kind: "/".join(x for x in cells.ancestry(table, kind) if not x.startswith("_"))
        for kind in panel.specimen
    } | dict(zip(JUNK, JUNK, strict=True))
    labels = {"Ir191Di": "191Ir_DNA1", "Ir193Di": "193Ir_DNA2"}
    typed = {VIABILITY: "Live/Dead"} | panel.typed
    for marker, dye in dyes.items():
        channel, tag = f"{dye}-A", dye
        if panel.instrument == "mass":
            channel, tag = f"{dye}Di", re.sub(r"(\D+)(\d+)", r"\2\1", dye)
        labels[channel] = typed.get(marker, panel.label.format(marker=marker, dye=tag))

    folder.mkdir(parents=True, exist_ok=True)
    names = [f"donor{number + 1}" for number in range(samples)]
    for sample in names:
        rng = rng_for(seed, f"panel {name}", sample)
        scatter, bound, kinds = instruments.particles(
            table, panel.specimen, panel.junk, list(dyes), events, rng
        )
        if panel.instrument == "mass":
            frame, keywords = instruments.mass(bound, dyes, rng)
        else:
            unmixed = panel.instrument == "spectral"
            frame, keywords = instruments.flow(scatter, bound, dyes, rng, unmixed)
        markers = [labels.get(channel, "") for channel in frame]
        write_fcs(folder / f"{sample}.fcs", frame, list(frame), markers, keywords)
        types = pd.Series(kinds).map(paths)
        truths.append(pd.DataFrame({"sample": sample, "event": range(events), "types": types}))
    pd.concat(truths, ignore_index=True).to_parquet(folder / "truth.parquet")
    files = pd.DataFrame({"sample": names, "file": [f"{sample}.fcs" for sample in names]})
    files.to_csv(folder / "samples.csv", index=False)
    (folder / "study.toml").write_text('[samples]\ntable = "samples.csv"\n')
    return folder / "study.toml"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("panel", choices=PANELS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(write_study(options.panel, options.folder, seed=options.seed))
