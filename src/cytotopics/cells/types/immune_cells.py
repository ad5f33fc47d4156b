"""The built-in cell types of human and mouse blood, marrow and spleen. Model-labelled.

They follow the usual gates of HIPC and the OMIPs. Phenotypes are as `read_phenotype` takes them,
and `;` parts alternatives.
"""

import re
from typing import NamedTuple


class Broad(NamedTuple):
    """One look of a broad type. Of types that fit equally, the earlier is the commoner.

    It is inferred unless the panel has a marker that it is `known_by`. Cells must show one of the
    alternatives of `evidence`, and go against little of `usual`. They may have `either` sign for
    those markers, and are negative for every other marker in `EXCLUSIVE` and `TELLING`.
    """

    name: str
    known_by: str
    evidence: str
    usual: str
    either: str = ""


# A cell that has one of these where it should not is of another type. With the next, it may be.
EXCLUSIVE = """CD3 TCRab TCRb TCRgd Va2 CD19 CD20 CD14 CD15 CD66 CD66b CD34 CD235a CD303 Siglec-8
NK1.1 NKp46 Ly6G Siglec-F Siglec-H Ter119 EpCAM"""
TELLING = """CD2 CD4 CD5 CD7 CD8 CD56 CD16 CD94 CD22 IgD IgM HLA-DR CD11b CD11c CD33 CD64 CD123 CD1c
CD141 CLEC9A CD138 B220 MHC-II CD49b CD115 Ly6C Gr-1 F4/80 CD117"""

_TCR = "TCRab TCRb TCRgd Va2"
_T = "CD3+; TCRab+; TCRb+; TCRgd+; Va2+; CD4hi; CD8hi"
_NK = "CD2 CD8 CD16 CD94 CD11b CD11c CD33 NKp46 CD117"
_NEUTROPHIL = "CD66b+|CD15+|CD66+ (CD16+) (CD11b+) (CD14lo) SSChi"
_MONOCYTE = "CD45+ (CD45hi) (CD33+) (CD11c+) (CD4+) (CD4lo) (CD15lo) SSCmid"
_MYELOID = """CD14+; CD33+; CD64+; CD11c+ HLA-DR+; HLA-DR+ (CD3-) SSCmid; CD4+ (CD3-) SSCmid;
CD45+ CD3- SSCmid"""

BROAD = {
    "human": (
        Broad(
            "T",
            "CD3",
            _T,
            "CD3+ CD45+ (CD2+) (CD5+) (CD7+) SSClo",
            f"{_TCR} CD4 CD8 CD56 CD16 CD94 HLA-DR CD11b CD11c",
        ),
        Broad(
            "neutrophil",
            "CD15 CD66 CD66b",
            "CD15+; CD66+; CD66b+; CD16hi SSCmid",
            f"(CD45+) {_NEUTROPHIL}",  # it may be too dim to tell from negative
            "CD15 CD66 CD33 CD11c CD64",
        ),
        Broad(
            "neutrophil",
            "CD15 CD66 CD66b",
            "SSChi",
            f"CD45+ {_NEUTROPHIL}",
            "CD15 CD66 CD33 CD11c CD64",
        ),
        Broad(
            "monocyte",
            "CD14",
            _MYELOID,
            f"CD14+ (HLA-DR+) {_MONOCYTE}",
            "CD16 CD11b CD64 CD123 CD141",
        ),
        Broad(
            "monocyte",
            "CD14",
            f"{_MYELOID}; CD16+ HLA-DR+",
            f"CD16+ HLA-DR+ {_MONOCYTE}",
            "CD14 CD11b CD64 CD123 CD141",
        ),
        Broad(
            "B",
            "CD19 CD20",
            "CD19+; CD20+; CD22+; IgD+; HLA-DR+ CD3- SSClo; HLA-DR+ CD3- CD14-",
            "CD19+|CD20+|CD22+ CD45+ (CD20+) (HLA-DR+) SSClo",
            "CD22 IgD IgM CD5 CD1c CD11b CD11c CD123 CD34",
        ),
        Broad("B", "CD19 CD20", "CD138+ CD38+; CD138+ CD19+", "CD138+ CD45+", "CD19 HLA-DR CD56"),
        Broad(
            "NK",
            "CD56 NKp46",
            "CD56+; NKp46+; CD94+; CD16+ CD3-; CD7+ CD3-",
            "CD56+|NKp46+|CD16+ CD45+ (CD7+) SSClo",
            _NK,
        ),
        Broad("NK", "CD56 NKp46", "CD16+ CD3-", "CD16+ CD45+ (CD56+) (CD7+) SSClo", _NK),
        Broad(
            "eosinophil",
            "Siglec-8",
            "Siglec-8+; CD16- SSCtop (CD45+); CD16- CD66b+; CD16- CD15+",
            "Siglec-8+ (CD45+) CD16- (CD11b+) (CD33lo) SSCtop",
            "CD15 CD66 CD66b CD11c CD123",
        ),
        Broad(
            "cDC",
            "CD11c CD1c CD141 CLEC9A",
            "CD11c+ HLA-DR+; CD1c+ HLA-DR+; CD141+ HLA-DR+; CLEC9A+; CD33+ HLA-DR+",
            "HLA-DR+ CD45+ CD16- (CD11c+) (CD33+)",
            "CD1c CD141 CLEC9A CD2 CD4 CD5 CD11b CD64 CD123",
        ),
        Broad(
            "pDC",
            "CD123 CD303",
            "CD303+; CD123+ HLA-DR+",
            "CD123+ CD303+ HLA-DR+ CD45+ CD11c- SSClo",
            "CD2 CD4 CD7 CD22 CD33 CD141",
        ),
        Broad(
            "basophil",
            "CD123 FceRI",
            "CD123+ HLA-DR-; FceRI+ HLA-DR-",
            "CD123+ HLA-DR- (CD45+) SSClo",
            "CD11b CD11c CD22 CD33",
        ),
        Broad("progenitor", "CD34", "CD34+", "CD34+ CD45+", "CD117 HLA-DR CD33 CD123 CD7"),
        Broad("erythroid", "CD235a", "CD235a+", "CD235a+ CD45lo", "CD117"),
    ),
    "mouse": (
        Broad(
            "B",
            "CD19 B220",
            "CD19+; B220+; IgD+; MHC-II+ CD3- SSClo",
            "CD19+|B220+ CD45+ (MHC-II+) SSClo",
            "B220 CD20 CD22 IgD IgM CD2 CD5 CD11b CD11c",
        ),
        Broad("B", "CD19 B220", "CD138hi", "CD138+ CD45+", "CD19 B220 MHC-II IgM Ly6C"),
        Broad(
            "T",
            "CD3",
            f"{_T}; CD90hi; CD90.2hi",
            "CD3+ CD45+ SSClo",
            f"{_TCR} CD2 CD4 CD5 CD8 NK1.1 CD49b CD94 CD11c Ly6C Gr-1",
        ),
        Broad(
            "neutrophil",
            "Ly6G",
            "Ly6G+; Gr-1hi CD11b+; CD11b+ SSChi",
            "Ly6G+|Gr-1hi CD11b+ CD45+",
            "Ly6C Gr-1 CD16 CD14",
        ),
        Broad(
            "monocyte",
            "CD115 Ly6C",
            "CD115+; CD11b+ Ly6C+; CD11b+ Ly6G- (SSCmid); CD11b+ Gr-1lo (SSCmid)",
            "CD11b+ CD45+ (CD115+) SSCmid",
            "Ly6C Gr-1 F4/80 CD11c CD14 CD16 CD64",
        ),
        Broad(
            "NK",
            "NK1.1 NKp46",
            "NK1.1+; NKp46+; CD49b+ CD3-",
            "NKp46+|NK1.1+|CD49b+ CD45+ SSClo",
            "NK1.1 CD49b CD94 CD2 CD16 CD11b CD11c Ly6C B220",
        ),
        Broad(
            "cDC",
            "CD11c",
            "CD11c+ MHC-II+; CD11chi",
            "CD11c+ MHC-II+ CD45+",
            "CD4 CD8 CD11b F4/80 CD117 CLEC9A",
        ),
        Broad("macrophage", "F4/80", "F4/80hi", "F4/80hi CD45+", "CD11b CD11c CD64 MHC-II CD115"),
        Broad(  # of the alveoli
            "macrophage",
            "F4/80",
            "Siglec-F+ CD11c+ CD11b-",
            "Siglec-F+ CD11c+ CD45+ CD11b-",
            "F4/80 CD64 MHC-II",
        ),
        Broad(
            "eosinophil",
            "Siglec-F",
            "Siglec-F+",
            "Siglec-F+ CD45+ CD11b+",
            "F4/80 Ly6C Gr-1 CD11c",
        ),
        Broad(
            "pDC",
            "Siglec-H CD317",
            "Siglec-H+; CD317hi B220+; B220+ CD11c+ CD19-; B220+ Ly6C+ CD19-",
            "B220+ Siglec-H+ CD317+ CD45+ CD11b-",
            "CD11c Ly6C Gr-1 CD4 CD8 MHC-II",
        ),
        Broad("basophil", "FceRI", "FceRI+ CD49b+", "FceRI+ CD49b+", "CD11b CD123 CD16"),
        Broad("progenitor", "CD117", "CD117hi", "CD117+ CD45+", "CD34 CD16"),
        Broad("erythroid", "Ter119", "Ter119+", "Ter119+ CD45lo"),
    ),
}

# name, parent, phenotypes. A cell takes the first of its parent's subsets that it fits, and each
# subset its first phenotype that the panel has; any but the first is an inference. One without a
# phenotype only groups others.
_T_LINEAGES = """
CD4 T, T, CD4+ (CD8-); CD8-
CD8 T, T, CD8+ (CD4-); CD4-
double-negative T, other T, CD4- CD8-
double-positive T, other T, CD4+ CD8+
Treg, CD4 T, FoxP3+; CD25hi CD127lo
"""
_HUMAN_MEMORY = """
{0} naive, {0} T, CCR7+ CD45RA+|CD45RO-; CD27+|CD62L+ CD45RA+|CD45RO-{1}
{0} central memory, {0} T, CCR7+ CD45RA-|CD45RO+; CD27+|CD62L+ CD45RA-|CD45RO+
{0} effector memory, {0} T, CCR7- CD45RA-|CD45RO+; CD27-|CD62L- CD45RA-|CD45RO+
{0} Temra, {0} T, CCR7- CD45RA+|CD45RO-; CD27-|CD62L- CD45RA+|CD45RO-
{0} memory, {0} T, CD45RA-|CD45RO+
"""
_MOUSE_MEMORY = """
{0} naive, {0} T, CD62L+ CD44lo
{0} central memory, {0} T, CD62L+ CD44hi
{0} effector memory, {0} T, CD62L- CD44hi
"""
SUBSETS = {
    "human": f"""
gd T, T, TCRgd+; Vd2+
other T, T,
MAIT, other T, Va7.2+ CD161hi; 5-OP-RU+
NKT, other T, aGalCer+|Va24+
{_T_LINEAGES}
Tfh, CD4 T, CXCR5+ (CD45RA-|CD45RO+)
{_HUMAN_MEMORY.format("CD4", "; CD45RA+|CD45RO-")}
{_HUMAN_MEMORY.format("CD8", "")}
B precursor, B, CD34+
B precursor, B, CD10+ CD20-
plasmablast, B, CD38hi CD27+ CD20- (IgD-); CD38hi CD27hi (IgD-); CD138+
B naive, B, IgD+ CD27-; CD27-
B unswitched memory, B, IgD+ CD27+
B switched memory, B, IgD- CD27+
B double-negative, B, IgD- CD27-
B memory, B, CD27+
NK CD56bright, NK, CD56hi CD16lo
NK CD56dim, NK, CD56lo CD16±
classical monocyte, monocyte, CD16- (CD14+)
intermediate monocyte, monocyte, CD16+ CD14hi
non-classical monocyte, monocyte, CD16+ CD14lo
CD16+ monocyte, monocyte, CD16+
cDC2, cDC, CD1c+
cDC1, cDC, CLEC9A+|XCR1+|CD141hi
""",
    "mouse": f"""
gd T, T, TCRgd+ (TCRb-|TCRab-)
other T, T,
NKT, other T, aGalCer+|NK1.1+
{_T_LINEAGES}
Tfh, CD4 T, CXCR5+ PD-1+
{_MOUSE_MEMORY.format("CD4")}
{_MOUSE_MEMORY.format("CD8")}
plasmablast, B, CD138hi
B germinal centre, B, GL7+ CD95+
B marginal zone, B, CD21hi CD23-
B follicular, B, CD23+ CD21+
classical monocyte, monocyte, Ly6Chi
non-classical monocyte, monocyte, Ly6Clo CD115+; Ly6Clo
cDC1, cDC, XCR1+|CD8+|CD103+
cDC2, cDC, CD172a+|CD11b+
""",
}

# Cells of these, and of every broad type, have it as their `lineage`.
FINER_LINEAGES = ("CD4 T", "CD8 T", "gd T", "other T")

# Antibodies that are all but only used on one species.
OWN_MARKERS = {
    "human": """HLA-DR CD45RA CD45RO CD7 CD15 CD33 CD56 CD57 CD66 CD66b CD161 CD1c CD141 CD235a
    Va7.2""",
    "mouse": """B220 MHC-II NK1.1 TCRb Va2 Ly6C Ly6G Gr-1 F4/80 Siglec-F Siglec-H Ter119 Sca-1
    CD45.1 CD45.2 CD90.1 CD90.2 GL7""",
}
# And those that say less: memory is read from CD44 only in the mouse.
LIKELY_MARKERS = {"human": "CD14 CD16 CD20 CD123", "mouse": "CD44"}

# Cell Ontology numbers. A type that has none goes by its parent's.
_NUMBERS = """
T=0000084, CD4 T=0000624, CD8 T=0000625, CD4 naive=0000895, CD4 central memory=0000904,
CD4 effector memory=0000905, CD4 Temra=0001087, CD4 memory=0000897, CD8 naive=0000900,
CD8 central memory=0000907, CD8 effector memory=0000913, CD8 Temra=0001062, CD8 memory=0000909,
Treg=0000815, Tfh=0002038, MAIT=0000940, NKT=0000814, gd T=0000798, B=0000236, B naive=0000788,
B unswitched memory=0000970, B switched memory=0000972, B double-negative=0000981, B memory=0000787,
B follicular=0000843, B marginal zone=0000845, B germinal centre=0000844, B precursor=0000817,
plasmablast=0000980, NK=0000623, NK CD56bright=0000938, NK CD56dim=0000939, monocyte=0000576,
classical monocyte=0000860, intermediate monocyte=0002393, non-classical monocyte=0000875,
macrophage=0000235, cDC=0000990, cDC1=0002394, cDC2=0002399, pDC=0000784, neutrophil=0000775,
eosinophil=0000771, basophil=0000767, progenitor=0008001, erythroid=0000764
"""
ONTOLOGY = {name: f"CL:{number}" for name, number in re.findall(r"(\w[^,=]*)=(\d+)", _NUMBERS)}
