"""Records what scikit-learn gives for the cases of scores_test.cpp: python record_scores.py > scores.json"""

import json
import warnings

import numpy as np
import sklearn
from scipy.special import softmax
from sklearn import metrics

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)


def plain(value):
    """NaN becomes null."""
    return json.loads(json.dumps(np.asarray(value, dtype=float).ravel().tolist()).replace("NaN", "null"))


def case(about, scores, labels, probabilities=None, threshold=None):
    scores, labels = np.asarray(scores), np.asarray(labels)
    if scores.ndim == 2:
        predicted, classes = scores.argmax(1), scores.shape[1]
    elif threshold is not None:
        predicted, classes = (scores > threshold).astype(int), 2
    else:
        predicted, classes = scores, int(max(scores.max(), labels.max())) + 1
    every = list(range(classes))
    expect = {"confusion/none": metrics.confusion_matrix(labels, predicted, labels=every)}
    for average in ["macro", "weighted", "micro", None] + ["binary"] * (classes == 2):
        for name in ("precision", "recall", "f1"):
            expect[f"{name}/{average}".lower()] = getattr(metrics, name + "_score")(
                labels, predicted, average=average, labels=None if average else every, zero_division=0)
        if probabilities is not None and classes > 2:
            expect[f"auc/{average}".lower()] = metrics.roc_auc_score(labels, probabilities, average=average,
                                                                    multi_class="ovr", labels=every)
    if probabilities is not None and classes == 2:
        expect["auc/binary"] = metrics.roc_auc_score(labels, probabilities)
    return {"about": about, "shape": scores.shape, "scores": scores.ravel().tolist(), "labels": labels.tolist(),
            "threshold": threshold, "classes": classes, "expect": {key: plain(it) for key, it in expect.items()}}


def logits_case(about, labels, classes, shift=0):
    logits = (rng.normal(size=(len(labels), classes)) + 1.2 * np.eye(classes)[labels] + shift).round(3)
    return case(about, logits, labels, softmax(logits, 1) if classes > 2 else softmax(logits, 1)[:, 1])


def one_score_case(about, scores, labels, threshold):
    return case(about, scores, labels, scores, threshold)


def multi_label_case(about, scores, labels, threshold=None):
    predicted = scores if threshold is None else (scores > threshold).astype(int)
    expect = {}
    for average in ["macro", "weighted", "micro", "samples", None]:
        for name in ("precision", "recall", "f1"):
            expect[f"{name}/{average}".lower()] = getattr(metrics, name + "_score")(
                labels, predicted, average=average, zero_division=0)
        if threshold is not None and labels.any():
            expect[f"auc/{average}".lower()] = metrics.roc_auc_score(labels, scores, average=average)
    return {"about": about, "shape": scores.shape, "scores": scores.ravel().tolist(), "labels": labels.ravel().tolist(),
            "threshold": threshold, "expect": {key: plain(it) for key, it in expect.items()}}


def tags(examples, shares):
    return (rng.random((examples, len(shares))) < shares).astype(int)


def tags_case(about, labels, shift=0):
    return multi_label_case(about, (rng.normal(size=labels.shape) + 1.5 * labels - 0.8 + shift).round(2), labels, 0)


eighths = rng.multinomial(8, [0.4, 0.35, 0.25], 30) / 8
quarters = rng.integers(0, 5, 25) / 4
cases = [
    logits_case("four classes", rng.choice(4, 37, p=[0.5, 0.25, 0.15, 0.1]), 4),
    logits_case("two classes", rng.integers(0, 2, 23), 2),
    logits_case("a class that is predicted but never the label", rng.choice([0, 1, 3], 29), 4),
    logits_case("a class that is neither", rng.choice([0, 2, 3], 29), 4, np.array([0, -30, 0, 0])),
    logits_case("a class that is never predicted", rng.integers(0, 3, 20), 3, np.array([0, 0, -9])),
    case("probabilities with ties within and between rows", eighths, rng.integers(0, 3, 30), eighths),
    case("two columns of probabilities with ties", np.stack([1 - quarters, quarters], 1), rng.integers(0, 2, 25), quarters),
    one_score_case("one probability, with ties and some on the threshold", quarters, rng.integers(0, 2, 25), 0.5),
    one_score_case("one logit", rng.normal(size=19).round(2), rng.integers(0, 2, 19), 0),
    one_score_case("all scores equal", np.full(6, 0.25), [0, 1, 1, 0, 0, 0], 0.5),
    one_score_case("no positive at all", [0.1, 0.2, 0.3], [0, 0, 0], 0.5),
    one_score_case("no negative", [0.1, 0.7, 0.9], [1, 1, 1], 0.5),
    case("predicted classes, with a gap", rng.choice([0, 1, 4], 21), rng.choice([0, 1, 2], 21)),
]
mixed = np.array([row for row in tags(30, [0.6, 0.4, 0.3, 0.2]) if 0 < row.sum() < 4])
multi_label = [
    tags_case("each example has some labels, and lacks some", mixed),
    tags_case("two labels, and examples with none or both", tags(21, [0.5, 0.3])),
    tags_case("a label that is neither given nor predicted", tags(18, [0.5, 0, 0.4]), np.array([0, -30, 0])),
    tags_case("a label that is always given", tags(14, [1, 0.5, 0.4])),
    tags_case("no label at all", tags(6, [0, 0, 0])),
    tags_case("a first batch that is one-hot", np.vstack([np.eye(3, dtype=int)[[0, 1, 2, 0]], tags(9, [0.5] * 3)])),
    multi_label_case("probabilities with ties", rng.integers(0, 5, mixed.shape) / 4, mixed, 0.5),
    multi_label_case("predicted labels", tags(17, [0.5] * 3), tags(17, [0.6, 0.3, 0.2])),
]
print(f'{{"scikit-learn": "{sklearn.__version__}", "cases": [')
print(",\n".join(map(json.dumps, cases)))
print('], "multi-label": [')
print(",\n".join(map(json.dumps, multi_label)))
print("]}")
