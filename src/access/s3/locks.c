/* Object Lock's calls and headers. What a lock forbids is decided in object/retention.c. */
#include "access/auth/caller.h"
#include "access/s3/call.h"

#define MODE_HEADER "x-amz-object-lock-mode"
#define UNTIL_HEADER "x-amz-object-lock-retain-until-date"
#define HOLD_HEADER "x-amz-object-lock-legal-hold"

static const char *const mode_names[] = {NULL, "GOVERNANCE", "COMPLIANCE"};
static const char *const hold_names[] = {NULL, "ON", "OFF"};

/* 0 if it is neither of the two. */
static unsigned choice_of(struct view text, const char *const *names)
{
    return view_is(text, names[1]) ? 1 : view_is(text, names[2]) ? 2 : 0;
}

bool s3_is_lock_header(const char *name)
{
    return strcasecmp(name, MODE_HEADER) == 0 || strcasecmp(name, UNTIL_HEADER) == 0 ||
           strcasecmp(name, HOLD_HEADER) == 0;
}

struct lock_warrant s3_warrant(const struct s3_call *call)
{
    const struct caller *caller = call->request->caller;
    bool may = call->service->allows_bypass && caller_is_admin(caller) &&
               (caller == NULL || caller->folder.data == NULL);
    return (struct lock_warrant){
        call->now_ms, may && s3_header_is_true(call, "x-amz-bypass-governance-retention")};
}

enum status s3_blame_lock(struct s3_call *call, enum status status, struct view name,
                          struct error *err)
{
    if (status == ERR_FENCED && call->request->caller != NULL)
        (void)caller_refuse(call->request->caller, &(struct error){0}, "undo the lock on %.*s: %s",
                            VIEW_ARGS(name), err->message);
    return s3_blame(call, status, ERR_FENCED, S3_ACCESS_DENIED);
}

json_t *s3_audit_lock(struct s3_call *call, const char *kind, struct view name,
                      const struct object_version *version)
{
    json_t *event = s3_audit(call, kind, name);
    json_set_text(event, "version", version->id.text);
    if (version->lock.mode != RETENTION_NONE) {
        json_set_text(event, "mode", mode_names[version->lock.mode]);
        json_set_text(event, "until", s3_exact_time(version->lock.until_ms).text);
    }
    if (version->lock.hold != LEGAL_HOLD_UNSET)
        json_set_text(event, "legal_hold", hold_names[version->lock.hold]);
    return event;
}

static enum status require_lock(struct s3_call *call, struct error *err)
{
    if (call->record.has_lock)
        return OK;
    return s3_fail(call, err, S3_INVALID_REQUEST, "the bucket does not have Object Lock");
}

/* Both texts are null for no retention. `fault` is for those that cannot be read. */
static enum status read_retention(struct s3_call *call, struct view mode, struct view until,
                                  enum s3_fault fault, struct object_lock *lock, struct error *err)
{
    lock->mode = choice_of(mode, mode_names);
    lock->until_ms = 0;
    if (mode.data == NULL && until.data == NULL)
        return OK;
    if (lock->mode == RETENTION_NONE || until.data == NULL ||
        !s3_parse_time(view_trim(until), &lock->until_ms))
        return s3_fail(call, err, fault,
                       "retention needs a mode, GOVERNANCE or COMPLIANCE, and a date such as "
                       "2040-01-31T00:00:00Z");
    struct retention_rule longest = {.years = RETENTION_YEARS_MAX};
    if (lock->until_ms <= call->now_ms ||
        lock->until_ms > retention_rule_end_ms(longest, call->now_ms))
        return s3_fail(call, err, S3_INVALID_ARGUMENT,
                       "retention must end in the future, and within %d years",
                       RETENTION_YEARS_MAX);
    return OK;
}

enum status s3_take_lock(struct s3_call *call, struct error *err)
{
    struct view mode = view_text(s3_header(call, MODE_HEADER));
    struct view until = view_text(s3_header(call, UNTIL_HEADER));
    struct view hold = view_text(s3_header(call, HOLD_HEADER));
    if (mode.data == NULL && until.data == NULL && hold.data == NULL)
        return OK;
    TRY(s3_require(call, RIGHT_ALTER, call->name, err));
    TRY(require_lock(call, err));
    call->lock.hold = choice_of(hold, hold_names);
    if (hold.data != NULL && call->lock.hold == LEGAL_HOLD_UNSET)
        return s3_fail(call, err, S3_INVALID_ARGUMENT, HOLD_HEADER " must be ON or OFF");
    return read_retention(call, mode, until, S3_INVALID_ARGUMENT, &call->lock, err);
}

void s3_send_lock(struct s3_call *call, struct object_lock lock)
{
    if (lock.mode != RETENTION_NONE) {
        http_set_header(call->request, MODE_HEADER, "%s", mode_names[lock.mode]);
        http_set_header(call->request, UNTIL_HEADER, "%s", s3_exact_time(lock.until_ms).text);
    }
    if (lock.hold != LEGAL_HOLD_UNSET)
        http_set_header(call->request, HOLD_HEADER, "%s", hold_names[lock.hold]);
}

enum status s3_get_lock_rule(struct s3_call *call, struct error *err)
{
    if (!call->record.has_lock)
        return s3_fail(call, err, S3_NO_BUCKET_LOCK, "the bucket does not have Object Lock");
    struct retention_rule rule = call->record.default_retention;
    struct buf *out = &call->request->reply;
    s3_begin_xml(call->request, "ObjectLockConfiguration");
    xml_element(out, "ObjectLockEnabled", view_text("Enabled"));
    if (rule.mode != RETENTION_NONE) {
        buf_put_text(out, "<Rule><DefaultRetention>");
        xml_element(out, "Mode", view_text(mode_names[rule.mode]));
        xml_integer(out, rule.days ? "Days" : "Years", rule.days + rule.years);
        buf_put_text(out, "</DefaultRetention></Rule>");
    }
    buf_put_text(out, "</ObjectLockConfiguration>");
    return OK;
}

static enum status read_default(struct s3_call *call, const struct xml_node *given,
                                struct retention_rule *out, struct error *err)
{
    struct view days = xml_text(given, "Days");
    struct view years = xml_text(given, "Years");
    int64_t *period = days.data ? &out->days : &out->years;
    TRY(s3_check_elements(call, given, "Mode Days Years", err));
    out->mode = choice_of(xml_text(given, "Mode"), mode_names);
    if (out->mode == RETENTION_NONE || (days.data == NULL) == (years.data == NULL) ||
        !view_to_integer(view_trim(days.data ? days : years), period))
        return s3_fail(call, err, S3_MALFORMED_XML,
                       "DefaultRetention needs a Mode, GOVERNANCE or COMPLIANCE, and either Days "
                       "or Years");
    if (*period < 1 || out->days > RETENTION_DAYS_MAX || out->years > RETENTION_YEARS_MAX)
        return s3_fail(call, err, S3_INVALID_RETENTION,
                       "the period must be 1 to %d days, or 1 to %d years", RETENTION_DAYS_MAX,
                       RETENTION_YEARS_MAX);
    return OK;
}

enum status s3_parse_lock_rule(struct s3_call *call, struct retention_rule *out, struct error *err)
{
    const struct xml_node *body;
    *out = (struct retention_rule){0};
    TRY(s3_xml_body(call, "ObjectLockConfiguration", &body, err));
    TRY(s3_check_elements(call, body, "ObjectLockEnabled Rule", err));
    if (!view_is(xml_text(body, "ObjectLockEnabled"), "Enabled"))
        return s3_fail(call, err, S3_MALFORMED_XML, "ObjectLockEnabled must be Enabled");
    const struct xml_node *rule = xml_child(body, "Rule");
    TRY(s3_check_elements(call, rule, "DefaultRetention", err));
    return rule ? read_default(call, xml_child(rule, "DefaultRetention"), out, err) : OK;
}

enum status s3_stage_lock_rule(struct s3_call *call, struct retention_rule rule, struct error *err)
{
    TRY(s3_blame(call, bucket_set_lock(&call->batch, call->bucket, rule, err), ERR_UNSUPPORTED,
                 S3_INVALID_BUCKET_STATE));
    json_t *event = s3_audit(call, "bucket-lock-set", call->name);
    if (rule.mode != RETENTION_NONE) {
        json_set_text(event, "mode", mode_names[rule.mode]);
        json_set_integer(event, rule.days ? "days" : "years", rule.days + rule.years);
    }
    return OK;
}

enum status s3_put_lock_rule(struct s3_call *call, struct error *err)
{
    struct retention_rule rule;
    TRY(s3_parse_lock_rule(call, &rule, err));
    return s3_stage_lock_rule(call, rule, err);
}

static enum status read_lockable(struct s3_call *call, struct object_version *out,
                                 struct error *err)
{
    *out = (struct object_version){0};
    TRY(require_lock(call, err));
    return s3_read_addressed(call, out, err);
}

static enum status stage_lock(struct s3_call *call, const char *event,
                              const struct object_version *version, struct error *err)
{
    struct lock_warrant warrant = s3_warrant(call);
    enum status status = version_set_lock(&call->batch, call->name, view_text(version->id.text),
                                          version->lock, warrant, err);
    TRY(s3_blame_lock(call, status, call->name, err));
    json_object_set_new(s3_audit_lock(call, event, call->name, version), "bypass",
                        json_boolean(warrant.bypasses_governance));
    return OK;
}

enum status s3_get_retention(struct s3_call *call, struct error *err)
{
    struct object_version version;
    TRY(read_lockable(call, &version, err));
    if (version.lock.mode == RETENTION_NONE)
        return s3_fail(call, err, S3_NO_OBJECT_LOCK, "the version has no retention");
    struct buf *out = &call->request->reply;
    s3_begin_xml(call->request, "Retention");
    xml_element(out, "Mode", view_text(mode_names[version.lock.mode]));
    xml_element(out, "RetainUntilDate", view_text(s3_exact_time(version.lock.until_ms).text));
    buf_put_text(out, "</Retention>");
    return OK;
}

enum status s3_parse_retention(struct s3_call *call, struct object_lock *lock, struct error *err)
{
    const struct xml_node *body;
    TRY(s3_xml_body(call, "Retention", &body, err));
    TRY(s3_check_elements(call, body, "Mode RetainUntilDate", err));
    return read_retention(call, xml_text(body, "Mode"), xml_text(body, "RetainUntilDate"),
                          S3_MALFORMED_XML, lock, err);
}

enum status s3_put_retention(struct s3_call *call, struct error *err)
{
    struct object_version version;
    TRY(read_lockable(call, &version, err));
    TRY(s3_parse_retention(call, &version.lock, err));
    return stage_lock(call, "retention-set", &version, err);
}

enum status s3_get_legal_hold(struct s3_call *call, struct error *err)
{
    struct object_version version;
    TRY(read_lockable(call, &version, err));
    if (version.lock.hold == LEGAL_HOLD_UNSET)
        return s3_fail(call, err, S3_NO_OBJECT_LOCK, "the version has never had a legal hold");
    s3_begin_xml(call->request, "LegalHold");
    xml_element(&call->request->reply, "Status", view_text(hold_names[version.lock.hold]));
    buf_put_text(&call->request->reply, "</LegalHold>");
    return OK;
}

enum status s3_parse_legal_hold(struct s3_call *call, struct object_lock *lock, struct error *err)
{
    const struct xml_node *body;
    TRY(s3_xml_body(call, "LegalHold", &body, err));
    TRY(s3_check_elements(call, body, "Status", err));
    lock->hold = choice_of(xml_text(body, "Status"), hold_names);
    if (lock->hold == LEGAL_HOLD_UNSET)
        return s3_fail(call, err, S3_MALFORMED_XML, "Status must be ON or OFF");
    return OK;
}

enum status s3_put_legal_hold(struct s3_call *call, struct error *err)
{
    struct object_version version;
    TRY(read_lockable(call, &version, err));
    TRY(s3_parse_legal_hold(call, &version.lock, err));
    return stage_lock(call, "legal-hold-set", &version, err);
}
