/* What can be asked for, and of what. Kafka's numbers are used where Kafka has one. They are
 * stored, so none may change. */
#pragma once

enum right {
    RIGHT_NONE,
    RIGHT_ALL = 2,
    RIGHT_READ,
    RIGHT_WRITE,
    RIGHT_CREATE,
    RIGHT_DELETE,
    RIGHT_ALTER,
    RIGHT_DESCRIBE, /* READ, WRITE, DELETE and ALTER each include it */
    RIGHT_CLUSTER_ACTION,
    RIGHT_DESCRIBE_CONFIGS, /* ALTER_CONFIGS includes it */
    RIGHT_ALTER_CONFIGS,
    RIGHT_IDEMPOTENT_WRITE,
    RIGHT_CREATE_TOKENS,
    RIGHT_DESCRIBE_TOKENS,
    RIGHT_TWO_PHASE_COMMIT,
    RIGHTS_END,
};

enum resource {
    RESOURCE_TOPIC = 2,
    RESOURCE_GROUP,
    RESOURCE_CLUSTER, /* there is one, so its name is never asked for */
    RESOURCE_TRANSACTIONAL_ID,
    RESOURCE_DELEGATION_TOKEN,
    RESOURCE_USER,
    RESOURCE_TABLE = 32, /* or a view. A namespace goes by its name with a dot after it. */
    RESOURCE_OBJECT,     /* BUCKET/KEY. A bucket goes by its name with a slash after it. */
    RESOURCE_SUBJECT,    /* of the schema registry */
    RESOURCE_VOLUME,     /* and its snapshots */
    RESOURCES_END,
};
