"""Membership of a job's consumer group, which decides who works and who stands by."""

from functools import partial
from threading import Condition, Event, Thread
from typing import Any, NamedTuple

from kafka import errors
from kafka.protocol.admin import DescribeGroupsRequest
from kafka.protocol.consumer import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
    HeartbeatRequest,
    JoinGroupRequest,
    LeaveGroupRequest,
    SyncGroupRequest,
)

from tidemix_protocol.cluster import Cluster, Coordinator, OutageError, parts
from tidemix_protocol.errors import TidemixError

# The least that brokers allow by default: a dead worker's job moves on after this long.
SESSION_MS = 6000
HEARTBEAT_MS = 1000
METADATA_SECONDS = 2.0

_EXPELLED = (errors.UnknownMemberIdError, errors.FencedInstanceIdError)
_REJOIN = (errors.RebalanceInProgressError, errors.IllegalGenerationError, *_EXPELLED)


class Share(NamedTuple):
    """The partitions that the group has given to a member."""

    partitions: tuple[int, ...] = ()
    term: int = 0
    """Stays the same for as long as no other member can have had any of them."""
    generation: int = -1
    member: str = ""


class Member:
    """Joins and sends heartbeats on its own thread, so no restore or period close is too slow.

    A `sole` job goes whole to one member, and stays there while that member lives.
    """

    def __init__(
        self, cluster: Cluster, group: str, topic: str, sole: bool, instance: str | None
    ) -> None:
        self.group, self.instance = Coordinator(group), instance
        self._cluster, self._topic, self._sole = cluster, topic, sole
        self._share = Share()
        self._id = ""
        self._failure: Exception | None = None
        self._changed, self._closing = Condition(), Event()
        self._thread = Thread(target=self._run, name=f"group-{group}", daemon=True)
        self._thread.start()

    def share(self, unlike: Share | None = None, timeout: float = 0.0) -> Share:
        """The present share, after waiting up to `timeout` for it to differ from `unlike`."""
        with self._changed:
            self._changed.wait_for(lambda: self._share != unlike, timeout)
        if self._failure:
            raise self._failure
        return self._share

    def close(self) -> None:
        self._closing.set()
        self._thread.join(timeout=1)

    def _run(self) -> None:
        try:
            while not self._closing.is_set():
                self._take_part()
            # A member with a stable id keeps its place through a quick restart.
            if self._id and not self.instance:
                leave = LeaveGroupRequest(
                    group_id=self.group.name, member_id=self._id, max_version=2
                )
                self._cluster.call(leave, self.group, once=True)
        except Exception as error:
            self._failure = error
        finally:
            self._cluster.close()

    def _take_part(self) -> None:
        interval = self._cluster.options.get("heartbeat_interval_ms", HEARTBEAT_MS) / 1000
        try:
            shared_out = self._join()
            while not self._closing.wait(interval):
                self._call(HeartbeatRequest, generation_id=self._share.generation)
                if not self._sole and self._partition_count(METADATA_SECONDS) != shared_out:
                    return
        except errors.FencedInstanceIdError:
            raise TidemixError(
                f"Another worker has started with worker.id {self.instance}. Give each its own."
            ) from None
        except errors.UnknownMemberIdError:
            self._id = ""
            self._announce(Share(term=self._share.term + 1))
        except _REJOIN:
            pass
        except OutageError:
            self._closing.wait(interval)

    def _join(self) -> int:
        """Take part in a rebalance. Returns how many partitions it shared out."""
        before = self._share
        # The count makes the claim differ when the topic grows, which starts a rebalance.
        claim = f"{before.generation if self._sole and before.partitions else 0} "
        claim += str(self._partition_count())
        subscription = ConsumerProtocolSubscription(0, [self._topic], claim.encode())
        joined = self._cluster.retry(partial(self._ask, subscription), str(self.group), _REJOIN)
        synced = self._call(
            SyncGroupRequest,
            generation_id=joined.generation_id,
            assignments=self._assign(joined.members) if joined.leader == self._id else [],
            max_version=3,
        )
        given = ConsumerProtocolAssignment.decode(synced.assignment)
        partitions = tuple(partition.partition for partition in given.partitions())
        if self._sole:
            unbroken = bool(partitions) == bool(before.partitions)
        else:
            missed = joined.generation_id - before.generation not in (0, 1)
            unbroken = partitions == before.partitions and not missed
        self._announce(
            Share(partitions, before.term + (not unbroken), joined.generation_id, self._id)
        )
        return int(given.user_data)

    def _ask(self, subscription: Any) -> Any:
        session = self._cluster.options.get("session_timeout_ms", SESSION_MS)
        request = JoinGroupRequest(
            group_id=self.group.name,
            member_id=self._id,
            group_instance_id=self.instance,
            session_timeout_ms=session,
            rebalance_timeout_ms=session,
            protocol_type="consumer",
            protocols=[("tidemix", subscription.encode())],
            max_version=5,
        )
        response = self._cluster.submit(request, self._cluster.node(self.group)).result()
        self._id = response.member_id or self._id
        if response.error_code == errors.MemberIdRequiredError.errno:
            return self._ask(subscription)
        return parts(response)[0]

    def _assign(self, members: list[Any]) -> list[tuple[str, bytes]]:
        """As the group's leader: deal out the partitions, or give all to the latest owner."""

        def rank(member: Any) -> tuple[int, str]:
            claim = ConsumerProtocolSubscription.decode(member.metadata).user_data
            return -int(claim.split()[0]), member.group_instance_id or member.member_id

        count, hands = self._partition_count(), 1 if self._sole else len(members)
        assignments = []
        for seat, member in enumerate(sorted(members, key=rank)):
            dealt = list(range(seat, count, hands)) if seat < hands else []
            given = ConsumerProtocolAssignment(0, [(self._topic, dealt)], b"%d" % count)
            assignments.append((member.member_id, given.encode()))
        return assignments

    def _call(self, kind: Any, **fields: Any) -> Any:
        request = kind(
            group_id=self.group.name, member_id=self._id, group_instance_id=self.instance, **fields
        )
        return self._cluster.call(request, self.group, expect=_REJOIN)

    def _partition_count(self, max_age: float = 0.0) -> int:
        return len(self._cluster.topic(self._topic, max_age).leaders)

    def _announce(self, share: Share) -> None:
        with self._changed:
            self._share = share
            self._changed.notify_all()


def has_members(cluster: Cluster, group: str) -> bool:
    request = DescribeGroupsRequest(groups=[group], max_version=5)
    return bool(cluster.call(request, Coordinator(group), "groups").members)
