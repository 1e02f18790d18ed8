"""From a detector's proposals to landmarked faces: fit, and verify."""

from dataclasses import dataclass
from functools import partial

from lineament.core.arrays import UInt8Array
from lineament.core.boxes import KeptBoxes
from lineament.core.geometry import bounding_box
from lineament.core.parallel import in_order
from lineament.detection.detection import CERTAIN, Detection
from lineament.fitting.cascade import Outcome
from lineament.fitting.multiview import Submodels
from lineament.fitting.starts import InBox, InPose, OnAnchors, Start
from lineament.model.face_scanner import FaceScanner, Found, clear_of, prominence
from lineament.schemes.faces import IBUG68

# A fit vouches for a doubted detection, as far as a logistic regression on tuning photos said. A
# poor fit counts nothing against one, since a masked or turned face is still a face.
_NEUTRAL_PRESENCE = 2.0
_LOGIT_PER_PRESENCE = 0.37
_MOST_VOUCHED = 2.2
# Under this logit a detection is often well off its face. A good fit from it can still have stuck
# on the way, so the search is made again from where that ended.
_ROUGH = 2.0
_WORTH_THREADS = 12  # detections
# An overturned face can pass for a poor upright one, until it is seen the right way up.
_SURELY_UPRIGHT = 6.0  # presence
_CONVINCING = 6.5  # The presence from which a fit in another quarter turn is believed.


@dataclass
class FaceFinder(FaceScanner[Outcome]):
    """`lost` is the confidence under which a search is tried again from another start."""

    leeway = _MOST_VOUCHED

    submodels: Submodels
    lost: float

    @property
    def rejects_false_objects(self) -> bool:
        return self.detector.finds_only_faces

    @property
    def prefers_boxes(self) -> bool:
        """Whether a search starts from a detection's box before its anchors.

        Anchors can put a wide-open mouth at its upper lip, and a fit from there stays shut. But the
        box is that of iBUG's points, and would stretch a shape that lacks their jaw.
        """
        return self.submodels.scheme.points == IBUG68.points and not self.detector.has_rough_boxes

    def _faces(
        self, pixels: UInt8Array, detections: list[Detection], earlier: list[Found[Outcome]]
    ) -> list[Found[Outcome]]:
        """Of two new fits on one face, the surer is kept."""
        faces = list(earlier)
        kept = KeptBoxes(found.face.points for found in earlier)
        if earlier:
            detections = clear_of([found.box for found in earlier], detections)
        if len(detections) > 1:
            detections = sorted(detections, key=lambda d: prominence(d.box, pixels), reverse=True)
        # An overturned fit may yet be bettered, so with any_rotation all are needed.
        needs_all = self.any_rotation or self.max_faces is None
        each = in_order if needs_all and len(detections) >= _WORTH_THREADS else map
        for found in each(partial(self._verified_fit, pixels), detections):
            if found is None:
                continue
            fit = found.face
            rivals = kept.overlapping(fit.points)
            if all(i >= len(earlier) and faces[i].face.confidence < fit.confidence for i in rivals):
                for index in reversed(rivals):
                    found.logit = max(found.logit, faces.pop(index).logit)
                faces.append(found)
                kept.add(fit.points, rivals)
            # A doubtful face may yet prove to be the echo of a smaller one.
            if not needs_all and self._has_enough(_certain(faces), pixels):
                break
        return self._most_prominent(faces, len(earlier), pixels)

    def _verified_fit(self, pixels: UInt8Array, detection: Detection) -> Found[Outcome] | None:
        """The fit on a detection, or None if it is no face. A doubtful fit gets other starts."""
        yaw = self.submodels.yaw_from_scores(detection.yaw_scores)
        start, *other_starts = self._starts(detection)
        outcome = self.submodels.search(pixels, start, yaw=yaw)
        vouched = _LOGIT_PER_PRESENCE * max(outcome.presence - _NEUTRAL_PRESENCE, 0)
        logit = detection.logit + vouched
        if logit < self.least_logit:
            return None
        if outcome.confidence < self.lost:
            for other in other_starts:
                outcome = _surer(outcome, self.submodels.retry(pixels, other, yaw))
        elif detection.logit < _ROUGH and outcome.presence >= _SURELY_UPRIGHT:
            outcome = _surer(outcome, self.submodels.retry(pixels, InPose(outcome.points), yaw))
            return Found(outcome, bounding_box(outcome.points), logit)
        if not detection.is_certain and outcome.presence < _SURELY_UPRIGHT:
            for degrees in (180, 90, 270):
                turned = InBox(detection.box, detection.roll + degrees)
                rival = self.submodels.retry(pixels, turned, yaw)
                if rival.presence > max(_CONVINCING, outcome.presence + 1):
                    outcome = rival
                    break
        return Found(outcome, bounding_box(outcome.points), logit)

    def _starts(self, detection: Detection) -> list[Start]:
        """The better one first."""
        in_box = InBox(detection.box, detection.roll)
        if detection.anchors is None or not self.submodels.scheme.is_face:
            return [in_box]
        on_anchors = OnAnchors(detection.anchors)
        return [in_box, on_anchors] if self.prefers_boxes else [on_anchors, in_box]


def _surer(outcome: Outcome, rival: Outcome) -> Outcome:
    return rival if rival.confidence > outcome.confidence else outcome


def _certain(faces: list[Found[Outcome]]) -> list[Found[Outcome]]:
    return [found for found in faces if found.logit >= CERTAIN]
