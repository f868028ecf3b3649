"""The same seeded requests go to Apache Kafka and to the server, and the answers must agree.

STREAMLAKE_TEST_SEEDS=N runs more than the usual number of seeds.
"""

import os

import pytest

from differences import BEHAVIOURS
from sequences import SEQUENCES
from transcript import Transcript, common_versions

SEEDS = int(os.environ.get("STREAMLAKE_TEST_SEEDS", "3"))
STEPS = 200


@pytest.fixture(scope="module")
def versions(apache_kafka, server):
    return common_versions(apache_kafka, server)


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("sequence", SEQUENCES)
def test_answers_agree(apache_kafka, server, versions, topic, sequence, seed):
    transcripts = []
    for broker in (apache_kafka, server):
        with Transcript(broker, topic, seed, versions) as transcript:
            sequence(transcript, STEPS)
        transcripts.append(transcript.steps)
    assert len(transcripts[0]) >= STEPS // 2
    for number, (kafkas, ours) in enumerate(zip(*transcripts, strict=True)):
        assert ours[1] == kafkas[1], f"step {number}: {ours[0]}"


@pytest.mark.parametrize("behaviour", [b for b in BEHAVIOURS if b.probe], ids=lambda b: b.subject)
def test_a_deliberate_difference(apache_kafka, server, versions, topic, behaviour):
    for broker, outcome in zip((apache_kafka, server), behaviour.outcomes, strict=True):
        with Transcript(broker, topic, 0, versions) as transcript:
            transcript.create_topic(topic, 1, {})
            assert behaviour.probe(transcript) == outcome
