"""Finds clips whose sound is early, late or another person's, by predicting each from the other people's."""

import logging
import zlib
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from animator.training.data.speech_data import Utterance, encoded

_FOLDS, _ROUNDS = 5, 2
_RIDGE = 1.0  # for each step of data
_MOST_LAG = 14  # steps
_LAG_COST = 3.0  # in correlation, for a step of lag, times the clip's steps: a short clip matches many lags by chance
_LEAST_CORRELATION = 0.35


def synchronised(utterances: list[Utterance]) -> list[Utterance]:
    """Return those whose lips follow their sound, each with its labels moved into step with it."""
    folds = [zlib.crc32(each.identity.encode()) % _FOLDS for each in utterances]
    if len(set(folds)) < _FOLDS:  # too few people to predict one from the others
        return utterances
    features = [_centred(functional.avg_pool1d(encoded(each.samples).T, 3, 1, 1).T) for each in utterances]
    spread = torch.cat(features).std(0)
    features = [each / spread for each in features]
    lags, scores = torch.zeros(len(utterances)), torch.ones(len(utterances))
    for _ in range(_ROUNDS):
        gram, moment = torch.zeros(_FOLDS, len(spread), len(spread)), torch.zeros(_FOLDS, len(spread))
        for each, rows, fold, lag, score in zip(utterances, features, folds, lags, scores, strict=True):
            if score > _LEAST_CORRELATION:
                gap = _centred(_moved(each, lag).labels.gaps[:, 4])
                gram[fold] += rows.T @ rows
                moment[fold] += rows.T @ gap / gap.std()
        ridge = _RIDGE * sum(map(len, features)) * torch.eye(len(spread))
        weights = torch.linalg.solve(gram.sum(0) - gram + ridge, moment.sum(0) - moment)
        guesses = (rows @ weights[fold] for rows, fold in zip(features, folds, strict=True))
        lags, scores = torch.stack(list(map(_best_lag, guesses, utterances))).T
        lags = lags - lags.median()
    kept = [_moved(*each[:2]) for each in zip(utterances, lags, scores, strict=True) if each[2] > _LEAST_CORRELATION]
    moved = int(((lags.abs() > 2) & (scores > _LEAST_CORRELATION)).sum())
    message = "Of %d clips, %d do not follow their sound and are left out, and %d were over 40 ms out of step."
    logging.getLogger(__name__).info(message, len(utterances), len(utterances) - len(kept), moved)
    return kept


def _centred(values: Tensor) -> Tensor:
    return values - values.mean(0)


def _moved(utterance: Utterance, lag: Tensor) -> Utterance:
    return replace(utterance, labels=utterance.labels.at(torch.arange(len(utterance.labels)) + lag))


def _best_lag(guess: Tensor, utterance: Utterance) -> Tensor:
    """Return by how many steps the lips are likeliest to be late, and their correlation with the guess then."""
    lags, gap = torch.arange(-_MOST_LAG, _MOST_LAG + 1), _centred(utterance.labels.gaps[:, 4])
    scores = functional.cosine_similarity(functional.pad(gap, [_MOST_LAG] * 2).unfold(0, len(gap), 1), guess[None])
    best = (scores - _LAG_COST * lags.abs() / len(gap)).argmax()
    return torch.stack([lags[best], scores[best]])
