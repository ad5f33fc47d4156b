"""Naming each cell after the immune cell type that its markers fit."""
