"""The works that the methods may cite. A work is listed if the text names it."""

_WORKS = {
    "Benjamini and Hochberg 1995": (
        "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a practical and powerful "
        "approach to multiple testing. J R Stat Soc B 1995;57:289–300."
    ),
    "Blei et al. 2003": (
        "Blei DM, Ng AY, Jordan MI. Latent Dirichlet allocation. J Mach Learn Res 2003;3:993–1022."
    ),
    "Brunner et al. 2002": (
        "Brunner E, Domhof S, Langer F. Nonparametric Analysis of Longitudinal Data in Factorial "
        "Experiments. New York: Wiley; 2002."
    ),
    "El Hachem et al. 2023": (
        "El Hachem EJ, Sokolovska N, Soula H. Latent Dirichlet allocation for double clustering "
        "(LDA-DC): discovering patients phenotypes and cell populations within a single Bayesian "
        "framework. BMC Bioinformatics 2023;24:61. doi:10.1186/s12859-023-05177-4"
    ),
    "Finak et al. 2014": (
        "Finak G, Frelinger J, Jiang W, et al. OpenCyto: an open source infrastructure for "
        "scalable, robust, reproducible, and automated, end-to-end flow cytometry data analysis. "
        "PLoS Comput Biol 2014;10:e1003806. doi:10.1371/journal.pcbi.1003806"
    ),
    "McInnes et al. 2018": (
        "McInnes L, Healy J, Melville J. UMAP: Uniform Manifold Approximation and Projection for "
        "dimension reduction. arXiv:1802.03426; 2018."
    ),
    "Monaco et al. 2016": (
        "Monaco G, Chen H, Poidinger M, et al. flowAI: automatic and interactive anomaly "
        "discerning tools for flow cytometry data. Bioinformatics 2016;32:2473–2480. "
        "doi:10.1093/bioinformatics/btw191"
    ),
    "Parks et al. 2006": (
        "Parks DR, Roederer M, Moore WA. A new “Logicle” display method avoids deceptive effects "
        "of logarithmic scaling for low signals and compensated data. Cytometry A "
        "2006;69:541–551. doi:10.1002/cyto.a.20258"
    ),
    "Peng et al. 2023": (
        "Peng X, Lee J, Adamow M, et al. A topic modeling approach reveals the dynamic T cell "
        "composition of peripheral blood during cancer immunotherapy. Cell Rep Methods "
        "2023;3:100546. doi:10.1016/j.crmeth.2023.100546"
    ),
    "Roberts et al. 2016": (
        "Roberts ME, Stewart BM, Airoldi EM. A model of text for experimentation in the social "
        "sciences. J Am Stat Assoc 2016;111:988–1003. doi:10.1080/01621459.2016.1141684"
    ),
    "Smyth 2004": (
        "Smyth GK. Linear models and empirical Bayes methods for assessing differential "
        "expression in microarray experiments. Stat Appl Genet Mol Biol 2004;3:Article 3. "
        "doi:10.2202/1544-6115.1027"
    ),
    "Traag et al. 2019": (
        "Traag VA, Waltman L, van Eck NJ. From Louvain to Leiden: guaranteeing well-connected "
        "communities. Sci Rep 2019;9:5233. doi:10.1038/s41598-019-41695-z"
    ),
    "Van Gassen et al. 2020": (
        "Van Gassen S, Gaudilliere B, Angst MS, et al. CytoNorm: a normalization algorithm for "
        "cytometry data. Cytometry A 2020;97:268–278. doi:10.1002/cyto.a.23904"
    ),
    "Van Gassen et al. 2015": (
        "Van Gassen S, Callebaut B, Van Helden MJ, et al. FlowSOM: using self-organizing maps for "
        "visualization and interpretation of cytometry data. Cytometry A 2015;87:636–645. "
        "doi:10.1002/cyto.a.22625"
    ),
    "Zhou et al. 2022": (
        "Zhou H, He K, Chen J, Zhang X. LinDA: linear models for differential abundance analysis "
        "of microbiome compositional data. Genome Biol 2022;23:95. doi:10.1186/s13059-022-02655-5"
    ),
}


def references(text: str) -> list[str]:
    return [work for name, work in _WORKS.items() if name in text]
