"""What a saved annotator holds. A change to any list of attributes needs a migration."""

from graphmodels.storage import Layout

_INPUTS = "bands channel_axis class_names ignore n_jobs verbose"
_SURVEY = "fitted_ seed_ n_channels_ value_ranges_ band_gains_ exposure_ small_images_ legend_ ids_from_ spacing_"
_CRF = "pyramids.annotators.crf"

LAYOUTS = {
    "Annotator": Layout(
        "pyramids:Annotator",
        f"{_INPUTS} solver features classifier factors detail rebuild region_size position max_samples spacing "
        "working_pixels random_state",
        f"{_SURVEY} working_pixels_ descriptor_ stages_ stroke_model_ carry_over_",
    ),
    "HMRFAnnotator": Layout(
        "pyramids:HMRFAnnotator",
        f"{_INPUTS} solver weights schedule relations n_regions levels classifier n_neighbors floor max_samples "
        "random_state",
        f"{_SURVEY} classifier_ tables_",
    ),
    "SpatialHMMAnnotator": Layout(
        "pyramids:SpatialHMMAnnotator",
        f"{_INPUTS} solver block_size features form junction shrinkage",
        f"{_SURVEY} hmm_",
    ),
    "SceneAnnotator": Layout(
        "pyramids:SceneAnnotator",
        f"{_INPUTS} solver n_states block_size features form resolutions junction shrinkage n_iter random_state",
        f"{_SURVEY} classes_ has_keywords_ hmms_ parent_costs_",
    ),
    "Legend": Layout(
        "pyramids.io.masks.legend:Legend", "values names colours coloured ignored negative_ignored aliases foreground"
    ),
    # Features and classifiers
    "Descriptor": Layout(
        "pyramids.features.descriptor:Descriptor", "region_size position context textons histograms deep deep_apart"
    ),
    "Projection": Layout("pyramids.features.projection:Projection", "mean axes"),
    "Dinov2": Layout("pyramids:Dinov2", "size n_patches bands device"),
    "Network": Layout(
        f"{_CRF}.network:Network", "n_hidden epochs dropout noise decay random_state", "classes_ layers_"
    ),
    "NearestRegions": Layout(
        "pyramids.annotators.hmrf.neighbours:NearestRegions", "n_neighbors", "features_ labels_ classes_"
    ),
    "SpatialHMM": Layout(
        "graphmodels:SpatialHMM",
        "n_states form solver shrinkage smoothing n_iter tol random_state",
        "startprob_ horizontal_ vertical_ means_ covars_ converged_ history_",
    ),
    # Annotator's stages
    "RegionClassifier": Layout(f"{_CRF}.finest_level:RegionClassifier", "classifiers n_classes n_features"),
    "DeepClassifier": Layout(f"{_CRF}.finest_level:DeepClassifier", "classifiers first_feature share"),
    "Familiarity": Layout(f"{_CRF}.familiarity:Familiarity", "prototypes spread reach"),
    "PixelNetwork": Layout(f"{_CRF}.pixel_network:PixelNetwork", "layers channels least_spreads context"),
    "PixelLevel": Layout(f"{_CRF}.pixel_level:PixelLevel", "boundary hierarchy"),
    "Boundaries": Layout(f"{_CRF}.finest_level:Boundaries", "network"),
    "Weights": Layout(f"{_CRF}.weights:Weights", "weights"),
    "Calibration": Layout(f"{_CRF}.weights:Calibration", "scale"),
    "UpperLevel": Layout(f"{_CRF}.upper_level:UpperLevel", "stages"),
    "Parents": Layout(f"{_CRF}.upper_level:Parents", "rebuilds"),
    "ParentClassifier": Layout(f"{_CRF}.upper_level:ParentClassifier", "classifiers"),
    "LearntTables": Layout(f"{_CRF}.upper_level:LearntTables", "tables"),
    # What Annotator learns from strokes
    "Correction": Layout(f"{_CRF}.carry_over:Correction", "features probabilities changes"),
    "CarryOver": Layout(f"{_CRF}.carry_over:CarryOver", "corrections mean scale regression"),
    "StrokeModel": Layout(
        f"{_CRF}.strokes.model:StrokeModel",
        "viewpoint strokes matches scaling exposures familiarity lessons learnt classifier seed",
    ),
    "Viewpoint": Layout(f"{_CRF}.strokes.canvas:Viewpoint", "region_size channels deep"),
    "Moments": Layout(f"{_CRF}.strokes.canvas:Moments", "mean spread"),
    "Scaling": Layout(f"{_CRF}.strokes.learning:Scaling", "rows emphasis width pixels"),
    "Lesson": Layout(
        f"{_CRF}.strokes.lessons:Lesson", "image rows deep classes folds geodesic pixels pixel_classes cohesion"
    ),
    "Learnt": Layout(
        f"{_CRF}.strokes.learning:Learnt", "appearance deep deep_share geodesic_weight pixel_layers links"
    ),
    "Regression": Layout(f"{_CRF}.kernel_regression:Regression", "centres coefficients width"),
    # Solvers
    "Annealing": Layout("graphmodels:Annealing", "sweeps temperature cooling restarts"),
    "Auto": Layout("graphmodels:Auto", ""),
    "Exact": Layout("graphmodels:Exact", "max_memory max_work"),
    "Expansion": Layout("graphmodels:Expansion", "max_iter"),
    "Gibbs": Layout("graphmodels:Gibbs", "sweeps chains burn_in thin"),
    "HMM2D": Layout("graphmodels:HMM2D", "beam"),
    "ICM": Layout("graphmodels:ICM", "max_iter"),
    "LBP": Layout("graphmodels:LBP", "max_iter tol damping"),
    "MeanField": Layout("graphmodels:MeanField", "max_iter tol"),
    "Pgmpy": Layout("graphmodels:Pgmpy", ""),
    "Swap": Layout("graphmodels:Swap", "max_iter"),
    "TRWS": Layout("graphmodels:TRWS", "max_iter tol"),
}
