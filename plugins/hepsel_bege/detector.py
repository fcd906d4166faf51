"""What a run says about the detector that recorded it."""

from dataclasses import dataclass, fields

import numpy as np

from hepsel import Artifact


@dataclass(frozen=True, eq=False)
class Detector:
    """Heights are in the input's own unit, and positions in samples from the record's start."""

    period_ns: float
    samples: int
    polarity: int
    """+1 where pulses go up, -1 where they go down."""
    edge_sample: int
    """Where a typical pulse reaches half its height."""
    edge_spread_samples: float
    """The standard deviation of that position among large pulses."""
    rise_ns: float
    """From 10% to 90% of the template's height."""
    decay_ns: float
    baseline_samples: int
    """The samples before this one hold no charge from a typical pulse."""
    settled_sample: int
    """From this sample on, a typical pulse only decays."""
    template: np.ndarray
    """The mean single-site pulse, shape (samples,): positive, from 0 to a peak of 1."""
    baseline_level: float
    noise_rms: float
    """The scatter of the baseline about its own mean in each record."""
    whole_numbers: bool
    """Whether the samples are ADC counts rather than, say, volts."""

    @property
    def rise_samples(self) -> float:
        return self.rise_ns / self.period_ns

    @property
    def decay_samples(self) -> float:
        return self.decay_ns / self.period_ns

    @property
    def edge_width(self) -> int:
        """The length of the two windows whose difference locates an edge."""
        room = min(self.edge_sample, self.samples - self.edge_sample) // 3
        return max(2, min(round(0.6 * self.rise_samples), room))

    @property
    def tail(self) -> np.ndarray:
        """The tail of an earlier pulse: 0 at the first sample, where it falls by 1 a record."""
        decay = self.decay_samples
        return np.expm1(-np.arange(self.samples) / decay) * decay / self.samples

    @property
    def quiet(self) -> np.ndarray:
        """Marks the samples before and after the charge arrives."""
        index = np.arange(self.samples)
        return (index < self.baseline_samples) | (index >= self.settled_sample)

    def to_artifact(self) -> Artifact:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_artifact(cls, learned: Artifact) -> Detector:
        return cls(**{field.name: learned[field.name] for field in fields(cls)})
