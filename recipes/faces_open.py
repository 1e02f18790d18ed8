"""The data of open68 and its detector. Anything that is not openly licensed is refused."""

from dataclasses import replace
from functools import partial

import open_scenes
import open_sets
from face_plan import NETWORK, DetectorRun, Faces, LandmarkRun, Plan, RescorerRun, around
from open_labels import labelled_faces
from profiles_open import open_profiles, restaged_profiles, turned_faces

from lineament import Schedule
from lineament.training.data.scenes import Scenes
from lineament.training.neural.detector_samples import FaceSource
from lineament.training.neural.rescorer_samples import SceneSet

SETTINGS = replace(
    NETWORK, schedule=Schedule(views=900_000, reuse=5, batch=512, rate=4e-3, decay=0.1, muon=True)
)
_TERMS = "Any use, commercial too, with the credits in LICENSE-OPEN-WEIGHTS"
_LABELS = (
    "The faces are model-labelled by MediaPipe (Apache-2.0) and by a 3D head, but for the manual "
    "templates of London and Canada"
)


def plan(data, work):
    card = {"data": f"{open_sets.credits()}. {_LABELS}", "terms": _TERMS}
    return Plan(
        name="open68",
        card=card,
        landmark_runs=[LandmarkRun(SETTINGS, partial(_faces, data, work))],
        detector_name="open",
        detector_file="open-detector",
        detector_card=card | {"name": "open-detector"},
        detector_run=DetectorRun(
            Schedule(views=700_000, reuse=5, batch=128, rate=4e-3, decay=0.05, muon=True),
            partial(_sources, data, work),
            masks=0.1,
        ),
        rescorer_runs=[
            RescorerRun(
                "quick",
                Schedule(views=1_200_000, reuse=2, batch=256, rate=4e-3, decay=0.1, muon=True),
                partial(_mined, data, work),
            )
        ],
        least_proposed=-1.5,
        tuning=lambda: _all_scenes(data, work, "tune"),
    )


def _checked(items, data, work):
    """Samples or scenes. Everything that is learnt from passes through here."""
    open_sets.require_open((item.image for item in items), data, work)
    return items


def _photos(data, work, part):
    """Real photos from near the front and from the side, and faces turned on the 3D head."""
    kinds = (labelled_faces, open_profiles, restaged_profiles, turned_faces)
    faces, profiles, restaged, renders = (
        _checked(kind(data, work, part), data, work) for kind in kinds
    )
    return faces, profiles.with_samples([*profiles, *restaged[::2]]), renders


def _scenes(kind, data, work, part):
    return _checked(kind(data, work, part), data, work)


def _all_scenes(data, work, part):
    kinds = (open_scenes.scenes, open_scenes.backgrounds)
    return [scene for kind in kinds for scene in _scenes(kind, data, work, part)]


def _faces(data, work, _model):
    faces, sideways, renders = _photos(data, work, "train")
    # Unusual shapes are drawn more often as it is, so the plain photos are listed more often.
    training = faces.with_samples(
        [*faces, *faces, *faces, *sideways, *renders[::3], *renders[1::3]]
    )
    faces, sideways, renders = _photos(data, work, "tune")
    validation = faces.with_samples([*faces, *sideways[::2], *renders[::3]])
    return Faces(training, validation, _all_scenes(data, work, "train"))


def _sources(data, work):
    def whole(kind):
        return FaceSource.of_scenes(Scenes.read(_scenes(kind, data, work, "train")))

    faces, sideways, renders = _photos(data, work, "train")
    return {
        whole(open_scenes.scenes): 0.4,
        whole(open_scenes.backgrounds): 0.22,
        whole(open_scenes.portraits): 0.08,
        FaceSource.of_landmarks(faces.with_samples([*faces, *sideways])): 0.19,
        FaceSource.of_landmarks(renders): 0.11,
    }


def _mined(data, work):
    faces, _, renders = _photos(data, work, "train")
    known = around((sample.image, sample.points) for sample in (*faces, *renders[::2]))
    return [
        SceneSet(_scenes(open_scenes.scenes, data, work, "train"), passes=3, is_complete=True),
        SceneSet(_scenes(open_scenes.backgrounds, data, work, "train"), 12, is_complete=True),
        SceneSet(_scenes(open_scenes.portraits, data, work, "train"), 1, is_complete=True),
        SceneSet(known, passes=1, is_complete=False),
    ]
