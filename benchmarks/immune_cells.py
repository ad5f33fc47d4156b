"""What human and mouse cells carry, and what specimens hold, for the simulated panels.

Model-labelled, from general immunology. It is written apart from the product's table of types,
which it is there to judge: never change it to suit that table.

A population is `parent | markers`, and inherits its parent's. `CD4:.15` is that share of the
marker's bright level; `~` makes it a smear; `@.4` puts it on that share of the cells. FSC and SSC
are in thousands. AF is autofluorescence, beyond what side scatter brings, and Fc is the binding of
any antibody. Names that start with `_` only pass markers on, or split a type that has one name.
"""

# The signal of a bright cell with a middling dye, where that is not 6,000.
BRIGHT = {
    **{"CD45": 22_000, "CD3": 12_000, "CD4": 9_000, "CD8": 20_000, "CD14": 16_000},
    **{"CD16": 35_000, "CD20": 14_000, "CD45RA": 15_000, "HLA-DR": 14_000, "CD38": 25_000},
    **{"CD15": 30_000, "CD57": 30_000, "CD11b": 14_000, "CD11c": 12_000, "CD66b": 12_000},
    **{"CD56": 9_000, "CCR7": 2_800, "CD25": 3_000, "CD127": 2_500, "CXCR5": 3_500, "PD1": 2_500},
    **{"TCRgd": 3_500, "FoxP3": 3_000, "CD235a": 25_000, "CD71": 20_000, "EpCAM": 20_000},
    **{"B220": 12_000, "MHCII": 25_000, "Ly6C": 30_000, "Ly6G": 15_000, "CD44": 14_000},
    **{"CD62L": 9_000, "NK1.1": 4_000, "IgD": 9_000, "CD123": 9_000},
}
# These vary little within a population.
TIGHT = ("CD45", "CD3", "CD4", "CD8", "CD19", "TCRb", "B220", "CD14", "Ly6G", "CD66b")

HUMAN = {
    "_cell": "| FSC:78 SSC:22 AF:1 Fc:1",
    "_leukocyte": "_cell | CD45",
    "T": "_leukocyte | CD3 CD7:.7 CD27 CD28 CD127 CD38:.02~ CD45RA:.025~ CD45RO CD95",
    "CD4 T": "T | CD4 CD25:.07~",
    "CD4 naive": "CD4 T | CCR7 CD45RA:.6 CD45RO:.02~ CD95:.03 CD38:.1 CD25:.02 CD127:.8",
    "CD4 central memory": "CD4 T | CCR7:.6 CD161:.2~@.25 PD1:.1~",
    "CD4 effector memory": "CD4 T | CCR7:.05~ CD27:.6@.5 CD161:.25~@.4 PD1:.3~ HLA-DR:.1~@.1",
    "CD4 Temra": "CD4 T | CCR7:.03~ CD45RA:.4 CD45RO:.08~ CD27:0 CD28:.05 CD57@.7 CD127:.15~",
    "Treg": "CD4 T | CD4:.8 CD25 FoxP3 CD127:.07 CCR7:.25~ CD45RA:.45@.3 HLA-DR:.15~@.3",
    "Tfh": "CD4 central memory | CXCR5:.55 PD1:.3~ CD127:.7",
    "CD8 T": "T | CD8 CD3:.8",
    "CD8 naive": "CD8 T | CCR7 CD45RA CD45RO:.02~ CD95:.03 CD38:.05 CD127:.8",
    "CD8 central memory": "CD8 T | CCR7:.5 CD45RA:.04~ PD1:.15~",
    "CD8 effector memory": """CD8 T | CD8:.8 CCR7:.04~ CD45RA:.04~ CD27:.6@.6 CD28:.7@.6 CD57@.3
        PD1:.4~ CD127:.4~ HLA-DR:.1~@.25 CD11c:.03~@.2""",
    "CD8 Temra": """CD8 T | CD8:.65 CCR7:.03~ CD45RA:.8 CD45RO:.06~ CD27:.3@.2 CD28:.03 CD57@.75
        CD127:.1~ PD1:.15~ CD56:.02~ CD16:.01~@.2 CD11b:.05~ HLA-DR:.08~@.2""",
    "MAIT": "T | CD3:.7 CD8:.35~@.85 Va7.2 CD161:1.3 CD127:1.4 CCR7:.03 CD56:.08~@.25",
    "NKT": """T | CD3:.8 CD8:.5@.8 CD56:.2 CD45RA:.5~ CD45RO:.2~ CD27:.3@.2 CD28:.05 CD57@.6
        CD127:.2~""",
    "gd T": """T | CD3:1.4 TCRgd CD8:.08~@.3 CD45RA:.3~ CD45RO:.4~ CD27:.6@.6 CD161:.35~ CD127:.5~
        CD56:.1~@.3 CD16:.02~@.3""",
    "B": """_leukocyte | FSC:74 SSC:20 Fc:1.5 CD45:.8 CD19 CD20 HLA-DR CD45RA:1.1 CXCR5 CCR7:.3
        CD21 CD24:.3 CD1c:.15~ CD38:.03~""",
    "B naive": "B | IgD IgM:.4~ CD38:.08",
    "_transitional": "B naive | IgM:1.3 CD24:1.2 CD38:.4 CD10:.25 CD21:.5",
    "B unswitched memory": "B | IgD:.35 IgM CD27:.5 CD24 CD1c:.5 CD25:.1~",
    "B switched memory": "B | CD27:.6 CD24:.8~ CD95:.3~ CD25:.1~",
    "B double-negative": "B | CD21:.2~ CD11c:.25~@.4 CXCR5:.3~ CD24:.15~ CD95:.3~",
    "plasmablast": """B | FSC:100 SSC:34 CD45:.55 CD19:.45 CD20:.02~ CD27:2.2 CD38:2.5 HLA-DR:.4~
        CXCR5:.05 CD24:0 CD21:.2~ CD1c:0 CD95 CD45RA:.6 CD138:.4~@.4 CD71:.1""",
    "_precursor B": "B | FSC:70 SSC:17 CD45:.22 CD19:.7 CD20:.08~ CD10 CD38:.8 CD24:2 CD21:0",
    "NK": """_leukocyte | FSC:84 SSC:27 CD45:.85 CD7 CD45RA CD38:.15 CD161:.3~ CD8:.08~@.4
        CD11b:.12 CD11c:.05~""",
    "NK CD56dim": "NK | CD56:.22 CD16:.4 CD57:.7~@.55",
    "NK CD56bright": "NK | CD56:1.5 CD16:.015~ CD45RA:.5 CD127:.2~ CD117:.12~ CD25:.05",
    "monocyte": """_leukocyte | FSC:122 SSC:56 Fc:5 CD45:.65 CD4:.13 CD11b CD11c:.7 CD33 CD64
        HLA-DR:.45~ CD38:.15 CD123:.06 CD45RO:.4 CD45RA:.025~ CD95:.5 CD15:.02~ CD141:.04~""",
    "classical monocyte": "monocyte | CD14 CD16:.004~ CD163:.5 CD56:.05~@.04",
    "intermediate monocyte": "monocyte | CD14:.8 CD16:.13 HLA-DR:1.6 CD11c:1.2 CD45:.8 CD163:.5",
    "non-classical monocyte": """monocyte | FSC:110 SSC:43 CD45:.9 CD14:.05~ CD16:.4 HLA-DR:.7
        CD11c:1.3 CD11b:.35 CD33:.25 CD64:.15 CD38:.02 CD45RA:.3~ CD123:.13 CD141:.1""",
    "macrophage": "monocyte | FSC:140 SSC:90 AF:2.5 Fc:8 CD14:.8 CD16:.1~ HLA-DR:2 CD163:1.2",
    "cDC": "_leukocyte | FSC:105 SSC:37 Fc:2 CD45:.6 HLA-DR:2 CD4:.17 CD33 CD38:.2 CD45RO:.3",
    "cDC1": "cDC | CD11c:.5 CD141:2 CD33:.5",
    "cDC2": "cDC | CD11c:1.1 CD1c CD11b:.15~ CD123:.08 CD14:.02~ CD141:.07~ CD64:.1~ FceRI:.4",
    "pDC": """_leukocyte | FSC:95 SSC:29 CD45:.45 HLA-DR:.8 CD123:1.3 CD303 CD4:.3 CD45RA CD38:.2
        CD141:.15 CD33:.05 FceRI:.1~""",
    "neutrophil": """_leukocyte | FSC:135 SSC:115 Fc:2.5 CD45:.22 CD16:1.6 CD15 CD66b CD11b:.9
        CD11c:.2 CD33:.15 CD14:.025 CD10:.5 CD24:.8 CD45RO:.4 CD95:.3 CD64:.04""",
    "_immature": "neutrophil | SSC:105 CD45:.15 CD16:.08~ CD10:0 CD11b:.3~ CD33:.3 CD66b:1.5",
    "eosinophil": """_leukocyte | FSC:112 SSC:165 AF:4 Fc:4 CD45:.4 CD16:.006~ CD15:.2 CD66b:1.2
        CD11b:.7 CD11c:.12 CD33:.1 CD24 CD123:.04 CD45RO:.3 CD45RA:.04 Siglec8""",
    "basophil": """_leukocyte | FSC:82 SSC:28 CD45:.25 CD123 FceRI:1.5 CD38:.35 CD11b:.4 CD11c:.12
        CD33:.15 CD25:.12 CD45RO:.2 CD45RA:.04~""",
    "progenitor": """_leukocyte | FSC:100 SSC:27 CD45:.13 CD34 CD117:.6 CD38:.25~ HLA-DR:.5~
        CD33:.15~ CD71:.04~ CD123:.06~ CD45RA:.1~""",
    "erythroid": "_cell | FSC:66 SSC:16 CD45:.004~ CD235a CD71",
    "unassigned": "_cell |",
    "_tumour": "unassigned | FSC:135 SSC:80 AF:2 Fc:2 EpCAM:1~ CD24:.5~ HLA-DR:.1~@.2 CD56:.04~@.1",
    "_fibroblast": "unassigned | FSC:120 SSC:65 AF:1.5 CD10:.3~@.4 CD34:.3~@.3",
    "_endothelium": "unassigned | FSC:100 SSC:45 CD31 CD34 CD141:.4 HLA-DR:.2~",
}

MOUSE = {
    "_leukocyte": "| FSC:72 SSC:19 AF:1 Fc:1 CD45 CD44",
    "T": "_leukocyte | CD3:.5 TCRb",
    "CD4 T": "T | CD4",
    "CD4 naive": "CD4 T | CD62L CD44:.07~ Ly6C:.1~@.4",
    "CD4 effector memory": "CD4 T | CD62L:.03~",
    "Treg": "CD4 T | CD4:.85 TCRb:.8 FoxP3 CD25:1~ CD44:.4~ CD62L:.7@.55",
    "CD8 T": "T | CD8:.8 TCRb:.8",
    "CD8 naive": "CD8 T | CD62L:1.2 CD44:.04~ Ly6C:.08~@.3",
    "CD8 central memory": "CD8 T | CD62L:1.2 CD44:.8 Ly6C:.6",
    "CD8 effector memory": "CD8 T | CD62L:.03~ Ly6C:.4~@.6 CD11c:.06~@.4",
    "NKT": "T | TCRb:.4 CD3:.25 NK1.1:.5 CD4:.7@.6 CD62L:.05~ Ly6C:.3~@.4",
    "gd T": "T | TCRb:0 CD3:.7 TCRgd CD44:.5~ CD62L:.7@.5",
    "B": "_leukocyte | Fc:2 CD45:.8 CD19 B220 MHCII:.6 CD44:.2 CD62L:.4~",
    "NK": """_leukocyte | FSC:78 SSC:25 Fc:1.5 NK1.1 CD11b:.2~ CD11c:.07~ CD44:.4 CD62L:.7@.7
        Ly6C:.2~@.4 B220:.06~@.25""",
    "monocyte": "_leukocyte | FSC:105 SSC:42 Fc:5 CD11b CD44:1.5 MHCII:.1~@.15",
    "classical monocyte": "monocyte | Ly6C:1.5 CD62L:.6",
    "non-classical monocyte": "monocyte | FSC:95 SSC:35 Ly6C:.025~ CD11c:.15 CD11b:.7",
    "macrophage": "_leukocyte | FSC:105 SSC:55 AF:6 Fc:6 CD45:.6 CD11b:.06~ CD11c:.05~ MHCII:.07~",
    "cDC": "_leukocyte | FSC:105 SSC:38 Fc:2 CD11c MHCII:1.5",
    "cDC1": "cDC | CD8:.5 CD11b:.03",
    "cDC2": "cDC | CD11b:.45 CD4:.5@.6",
    "pDC": "_leukocyte | FSC:85 SSC:27 CD45:.6 CD11c:.22 B220:.5 Ly6C:.5 MHCII:.08 CD4:.2~@.5",
    "neutrophil": "_leukocyte | FSC:100 SSC:75 Fc:3 CD45:.5 Ly6G CD11b:1.5 Ly6C:.3 CD62L:.7",
    "eosinophil": "_leukocyte | FSC:85 SSC:135 AF:3 Fc:3 SiglecF CD11b:.7 Ly6C:.07 Ly6G:.02",
}

# Relative amounts.
CD4_T = {"CD4 naive": 42, "CD4 central memory": 24, "CD4 effector memory": 17, "CD4 Temra": 2.5}
CD4_T |= {"Treg": 6.5, "Tfh": 8}
CD8_T = {"CD8 naive": 36, "CD8 central memory": 10, "CD8 effector memory": 30, "CD8 Temra": 24}
B = {"B naive": 56, "_transitional": 4, "B unswitched memory": 14, "B switched memory": 18}
B |= {"B double-negative": 5, "plasmablast": 3}
NK = {"NK CD56dim": 92, "NK CD56bright": 8}
MONOCYTES = {"classical monocyte": 84, "intermediate monocyte": 6, "non-classical monocyte": 10}
DC = {"cDC1": 6, "cDC2": 58, "pDC": 36}
OTHER_T = {"gd T": 45, "MAIT": 30, "NKT": 25}


def mixed(*parts: tuple[dict[str, float] | str, float]) -> dict[str, float]:
    """Populations, or groups of them, each with its amount."""
    amounts: dict[str, float] = {}
    for part, amount in parts:
        group = {part: 1.0} if isinstance(part, str) else part
        for name, share in group.items():
            amounts[name] = amounts.get(name, 0) + amount * share / sum(group.values())
    return amounts


T = mixed((CD4_T, 58), (CD8_T, 31), (OTHER_T, 11))
GRANULOCYTES = {"neutrophil": 94, "_immature": 0.7, "eosinophil": 4.3, "basophil": 1}
PBMC = mixed((T, 58), (B, 10), (NK, 11), (MONOCYTES, 18), (DC, 2), ("basophil", 0.8))
BLOOD = mixed((GRANULOCYTES, 62), (T, 22), (B, 3.5), (NK, 4.5), (MONOCYTES, 7.5), (DC, 0.6))
PATIENT_BLOOD = mixed((GRANULOCYTES, 73), (T, 17), (B, 1), (NK, 1), (MONOCYTES, 7.5), (DC, 0.4))
MARROW = mixed(
    *((GRANULOCYTES, 24), ("_immature", 28), ("erythroid", 16), ("progenitor", 6), (T, 12)),
    *((B, 2.5), ("_precursor B", 2.5), (NK, 2.5), (MONOCYTES, 5), (DC, 0.6)),
)
TUMOUR = mixed(
    *(("_tumour", 64), ("_fibroblast", 12), ("_endothelium", 4), ("neutrophil", 2), (B, 2)),
    *(("CD4 effector memory", 3.5), ("Treg", 1.5), ("CD8 effector memory", 5), (NK, 1)),
    *(("classical monocyte", 2), ("macrophage", 3), ("cDC2", 0.4)),
)
SPLEEN = {
    **{"B": 54, "CD4 naive": 12, "CD4 effector memory": 3.5, "Treg": 2.3, "CD8 naive": 8},
    **{"CD8 central memory": 2.2, "CD8 effector memory": 0.9, "NKT": 1, "gd T": 0.6, "NK": 3.2},
    **{"classical monocyte": 1.4, "non-classical monocyte": 0.7, "macrophage": 1.2, "cDC1": 0.4},
    **{"cDC2": 1.2, "pDC": 0.5, "neutrophil": 2.5, "eosinophil": 0.6},
}


def ancestry(table: dict[str, str], name: str) -> list[str]:
    """From the broadest population to this one."""
    parent = table[name].partition("|")[0].strip()
    return [*(ancestry(table, parent) if parent else ()), name]


def expression(table: dict[str, str], name: str) -> dict[str, tuple[float, bool, float]]:
    """Each marker's level, whether it is a smear, and the share of cells that have it."""
    found = {}
    for word in (w for each in ancestry(table, name) for w in table[each].split("|")[1].split()):
        rest, _, share = word.partition("@")
        marker, _, level = rest.rstrip("~").partition(":")
        found[marker] = float(level or 1), "~" in word, float(share or 1)
    return found
