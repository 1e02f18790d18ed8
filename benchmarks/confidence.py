"""Whether the ellipses and `confidence` are honest, above all on faces where fits fail."""

import numpy as np
from contenders import MODELS, all_labelled_faces, labelled_faces, loaded, share
from fitting import fit_on_object, in_ellipses, point_errors, roc_auc
from hard_faces import GOOD_PROFILE, profile_error
from hard_sets import profiles
from harness import table
from spoiling import blurred, loosened, patched, scenery
from visibility import calibration_table

import lineament
from lineament.evaluation.metrics import MEASURES

_BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1)
_SURE = 0.9
_HEADER = [
    "Faces",
    "Fits",
    "Failures predicted",
    "Failures",
    f"Failures with `confidence` over {_SURE}",
    "ROC AUC",
]


def report(data, models=MODELS, part="test"):
    models = loaded(models)
    _report_ellipses(labelled_faces(data, part), models)
    faces = all_labelled_faces(data, part)
    trials = _trials(faces, scenery(data, part))
    sideways = profiles(data, part) if (data / "research").exists() else {}
    overall = {}
    for label, model in models.items():
        outcomes = {name: _from_boxes(model, trial, faces) for name, trial in trials.items()}
        if sideways:
            outcomes["CFP profiles that are found"] = _on_profiles(model, sideways)
        outcomes["All"] = tuple(map(np.concatenate, zip(*outcomes.values(), strict=True)))
        rows = [[name, *_failures(*outcome)] for name, outcome in outcomes.items()]
        table(f"This is how well `{label}` knows its own failures:", _HEADER, rows)
        confidence, failed = outcomes["All"]
        overall[label] = confidence, ~failed
    calibration_table(overall, _BINS, "`confidence`", "fits", "good")


def _report_ellipses(sets, models):
    def inside(model, faces):
        return in_ellipses([model.fit(face.image, face.box) for face in faces], faces.shapes)

    rows = [
        [label, *(share(inside(model, faces)) for faces in sets.values())]
        for label, model in models.items()
    ]
    table("This share of 300-W's labels lies inside the 90% ellipses:", ["Model", *sets], rows)


def _trials(faces, pictures):
    """For each way of spoiling them, every face's image and box."""
    rng = np.random.default_rng(0)

    def spoilt(image, face, sides=None, blur=False, loose=False):
        if sides:
            image, _ = patched(image, face.points, pictures, rng, sides)
        if blur:
            image = blurred(image, face.points, rng)
        return image, loosened(face.box, rng) if loose else face.box

    ways = {
        "300-W as it is": {},
        "Under a patch": {"sides": (0.25, 0.5)},
        "Under a large patch": {"sides": (0.5, 0.8)},
        "Blurred": {"blur": True},
        "From a loose box": {"loose": True},
        "Patch, blur and loose box": {"sides": (0.25, 0.5), "blur": True, "loose": True},
    }
    images = [lineament.read_image(face.image, grey=True) for face in faces]
    return {
        name: [spoilt(*pair, **way) for pair in zip(images, faces, strict=True)]
        for name, way in ways.items()
    }


def _from_boxes(model, trial, faces):
    """Each fit's confidence, and whether it failed."""
    fits = [model.fit(image, box) for image, box in trial]
    errors = point_errors([fit.points for fit in fits], faces).mean(axis=1)
    return np.array([fit.confidence for fit in fits]), errors > MEASURES["ec68"].failure


def _on_profiles(model, sideways):
    """A missed face has no confidence, so it is left out."""
    matches = ((fit_on_object(model.find(path), truth), truth) for path, truth in sideways.items())
    found = [(fit, truth) for fit, truth in matches if fit is not None]
    errors = np.array([profile_error(fit.points, truth) for fit, truth in found])
    return np.array([fit.confidence for fit, _ in found]), errors >= GOOD_PROFILE


def _failures(confidence, failed):
    auc = roc_auc(confidence[~failed], confidence[failed])
    predicted = f"{(1 - confidence).sum():.0f}"
    return [len(failed), predicted, failed.sum(), (confidence[failed] > _SURE).sum(), auc]
