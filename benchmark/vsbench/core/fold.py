"""The training, validation and test videos of one fold."""

from dataclasses import dataclass

from vsbench.core.video import get_video_key


@dataclass(frozen=True)
class Fold:
    """Each field holds video ids, such as `tvsum/video_7`."""

    train: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()
    test: tuple[str, ...] = ()

    @property
    def non_test(self) -> tuple[str, ...]:
        """The ids of all videos that the fold's model may learn from."""
        return self.train + self.validation

    @property
    def test_keys(self) -> list[str]:
        return [get_video_key(video_id) for video_id in self.test]
