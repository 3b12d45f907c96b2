import pytest
import torch
from sklearn import metrics

from cari_lib.training.metrics import accuracy, auc, balanced_accuracy


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 6])
def test_equal_scikit_learn(classes, ties):
    generator = torch.Generator().manual_seed(classes)
    y = torch.multinomial(
        torch.arange(1.0, classes + 1).repeat(4, 1), 300, True, generator=generator
    )
    logits = torch.randn(4, classes, 300, generator=generator, dtype=torch.float64)
    logits += y[:, None] == torch.arange(classes)[:, None]
    # Rows are tied after the softmax, whose vector kernels can round equal rows apart.
    rows = torch.arange(300) // (30 if ties else 1)
    logits, probabilities = logits[:, :, rows], logits.softmax(1)[:, :, rows]
    logits, probabilities = logits.mT, probabilities.mT
    for run in range(4):
        p, predicted = probabilities[run], logits[run].argmax(1)
        area = metrics.roc_auc_score(y[run], p[:, 1] if classes == 2 else p, multi_class="ovr")
        recall = metrics.balanced_accuracy_score(y[run], predicted)
        assert auc(logits, y)[run] == pytest.approx(area)
        assert balanced_accuracy(logits, y)[run] == pytest.approx(recall)
        assert accuracy(logits, y)[run] == pytest.approx(metrics.accuracy_score(y[run], predicted))
        if classes == 2:
            assert recall == pytest.approx(metrics.roc_auc_score(y[run], predicted))


def test_auc_survives_a_saturated_softmax():
    logits = torch.tensor([[0.0, 900], [0, 901], [0, 902], [0, 903]])
    assert auc(logits, torch.tensor([0, 0, 1, 1])) == 1


def test_a_class_without_rows_is_left_out():
    y = torch.tensor([0, 0, 2, 2])
    logits = torch.eye(3)[y]
    assert auc(logits, y) == balanced_accuracy(logits, y) == 1


def test_auc_of_broken_scores_is_not_a_number():
    logits = torch.tensor([[[0.0, 0], [0, 1]], [[0, torch.nan], [0, 1]]])
    assert auc(logits, torch.tensor([[0, 1], [0, 1]])).isnan().tolist() == [False, True]
