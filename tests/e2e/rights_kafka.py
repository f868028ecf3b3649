"""The rights that Kafka's calls need, which are as in Apache Kafka."""

from rights import KafkaCall as Call

TOPIC, GROUP, CLUSTER, TRANSACTION = 29, 30, 31, 53
READ, WRITE, DESCRIBE = ({f"{right} topic t": TOPIC} for right in ("read", "write", "describe"))
MEMBER = {"read group NAME": GROUP}
SENDER = {"write transactional-id NAME": TRANSACTION}
LOOKER, OPERATOR = {"describe cluster": CLUSTER}, {"alter cluster": CLUSTER}
BROKER = {"resources": [{"type": 4, "name": "0"}]}
BEFORE_LOGIN = {"api_versions", "sasl_handshake", "sasl_authenticate"}

ROWS = [
    Call("produce", WRITE),
    Call("produce", SENDER | WRITE, {"transactional_id": "NAME"}),
    Call("fetch", READ),
    Call("list_offsets", DESCRIBE),
    Call("offset_for_leader_epoch", DESCRIBE),
    Call("delete_records", {"delete topic t": TOPIC}),
    Call("metadata", DESCRIBE),
    Call(
        "metadata",
        {"describe topic NAME": TOPIC, "create topic NAME": TOPIC},
        {"topics": [{"name": "NAME"}], "allow_auto_creation": True},
    ),
    Call(
        "metadata",
        {"describe topic t": None},
        {"topics": None},
        lambda answer: "t" in [topic.name for topic in answer.topics],
    ),
    Call("describe_cluster", {}),
    Call("create_topics", {"create topic NAME": TOPIC}),
    Call("delete_topics", {"delete topic NAME": TOPIC}),
    Call("create_partitions", {"alter topic NAME": TOPIC}),
    Call("describe_configs", {"describe-configs topic t": TOPIC}),
    Call("describe_configs", {"describe-configs cluster": CLUSTER}, BROKER),
    Call("alter_configs", {"alter-configs topic t": TOPIC}),
    Call("alter_configs", {"alter-configs cluster": CLUSTER}, BROKER),
    Call("incremental_alter_configs", {"alter-configs topic t": TOPIC}),
    Call("list_config_resources", {"describe-configs cluster": CLUSTER}),
    Call("find_coordinator", {"describe group NAME": GROUP}),
    Call("find_coordinator", {"describe transactional-id NAME": TRANSACTION}, {"key_type": 1}),
    Call("join_group", MEMBER),
    Call("sync_group", MEMBER),
    Call("heartbeat", MEMBER),
    Call("leave_group", MEMBER),
    Call("describe_groups", {"describe group NAME": GROUP}),
    Call("list_groups", {"describe group *": None}, {"states": []}, lambda answer: answer.groups),
    Call("delete_groups", {"delete group NAME": GROUP}),
    Call("offset_commit", MEMBER | READ),
    Call("offset_fetch", {"describe group NAME": GROUP} | DESCRIBE),
    Call("offset_delete", {"delete group NAME": GROUP} | READ),
    Call("init_producer_id", {"write topic *": CLUSTER}),
    Call("init_producer_id", SENDER, {"transactional_id": "NAME", "timeout_ms": 60000}),
    Call("add_partitions_to_txn", SENDER | WRITE),
    Call("add_offsets_to_txn", SENDER | MEMBER),
    Call("txn_offset_commit", SENDER | MEMBER | READ),
    Call("end_txn", SENDER),
    Call("write_txn_markers", OPERATOR),
    Call("describe_producers", READ),
    Call("describe_transactions", {"describe transactional-id NAME": TRANSACTION}),
    Call(
        "list_transactions",
        {"describe transactional-id *": None},
        {"states": []},
        lambda answer: answer.transactions,
    ),
    Call("describe_log_dirs", LOOKER),
    Call("elect_leaders", OPERATOR),
    Call("alter_partition_reassignments", OPERATOR),
    Call("list_partition_reassignments", LOOKER),
    Call("describe_acls", LOOKER),
    Call("create_acls", OPERATOR),
    Call("delete_acls", OPERATOR),
    Call("describe_client_quotas", {"describe-configs cluster": CLUSTER}),
    Call("alter_client_quotas", {"alter-configs cluster": CLUSTER}, {"entries": [{}]}),
    Call("describe_user_scram_credentials", LOOKER),
    Call("alter_user_scram_credentials", OPERATOR),
]
