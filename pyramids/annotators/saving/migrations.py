"""From each released version of the format to the next. These see plain records, never classes."""

from typing import Any

from graphmodels.storage import Record


def from_version_1(model: Record) -> Record:
    """Version 2 has a list of stages in place of `Annotator`'s one labeller, and records more of the survey."""
    # Version 1 took floats down to -1 as they were, so a model that was trained on floats must go on doing so.
    floor = -1.0 if model.fitted["value_ranges_"].get("float") == (0, 1) else 0.0
    model.fitted |= {"seed_": model.arguments.get("random_state", 0), "exposure_": (floor, 1.0, 1.0)}
    model.fitted |= {"ids_from_": "masks", "spacing_": None, "band_gains_": None}
    model.arguments["bands"] = None
    if isinstance(solver := model.arguments["solver"], Record) and solver.name == "Annealing":
        solver.arguments["restarts"] = 0
    if legend := model.fitted.get("legend_"):
        legend.arguments |= {"aliases": {}, "foreground": "value"}
    if model.name == "HMRFAnnotator":
        model.arguments["relations"], model.fitted["tables_"] = (), {}
    if model.name == "Annotator":
        model.fitted["stages_"] = _stages(model.fitted.pop("labeller_").arguments)
        model.arguments |= {"detail": None, "working_pixels": None}
        model.fitted |= {"stroke_model_": None, "carry_over_": None}
        model.fitted["descriptor_"].arguments["deep_apart"] = False
        if isinstance(features := model.arguments["features"], Record):
            features.arguments |= {"bands": None, "device": None}
    return model


def _stages(labeller: dict[str, Any]) -> list[Record]:
    stages = [
        Record(
            "RegionClassifier",
            {"classifiers": labeller["classifiers"], "n_classes": labeller["n_classes"], "n_features": None},
        ),
        Record("Boundaries", {"network": labeller["boundary"]}),
        Record("Weights", {"weights": labeller["flat_weights"]}),
    ]
    if not labeller["weights"]:
        return stages
    upper = [Record("Parents", {"rebuilds": labeller["rebuilds"]})]
    if labeller["parent_classifiers"]:
        upper.append(Record("ParentClassifier", {"classifiers": labeller["parent_classifiers"]}))
    upper += [
        Record("LearntTables", {"tables": labeller["tables"]}),
        Record("Weights", {"weights": labeller["weights"]}),
    ]
    return [*stages, Record("UpperLevel", {"stages": upper})]


MIGRATIONS = (from_version_1,)
