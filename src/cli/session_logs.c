#include "cli/session_logs.h"

#include "base/memory.h"
#include "base/random.h"
#include "format/timestamp.h"

#include <inttypes.h>

#define FIRST_MICROS (1767225600 * SECOND_MICROS) /* the start of 2026 */
#define PICK(random, choices) (choices)[skewed(random, COUNT_OF(choices))]

enum {
    SUBSCRIBERS = 2000000,
    CELLS = 50000,
    HOSTS = 3000,
    MICROS_APART = 250,
};

static const char *const provinces[] = {
    "Guangdong", "Jiangsu",      "Shandong",       "Zhejiang", "Henan",   "Sichuan", "Hubei",
    "Fujian",    "Hunan",        "Shanghai",       "Anhui",    "Hebei",   "Beijing", "Shaanxi",
    "Jiangxi",   "Chongqing",    "Liaoning",       "Yunnan",   "Guangxi", "Shanxi",  "Guizhou",
    "Tianjin",   "Jilin",        "Gansu",          "Hainan",   "Ningxia", "Qinghai", "Xinjiang",
    "Tibet",     "Heilongjiang", "Inner Mongolia",
};
static const char *const vendors[] = {"Aurora", "Borealis", "Cirrus", "Delta", "Ember", "Fjord"};
static const char *const categories[] = {"video", "social", "shopping", "news",
                                         "games", "maps",   "music",    "payments"};
static const char *const words[] = {"feed",  "item",    "search", "profile", "stream", "thumb",
                                    "order", "comment", "list",   "detail",  "config", "report"};
static const char *const radios[] = {"NR", "LTE", "LTE-A", "UMTS"};
static const char *const methods[] = {"GET", "GET", "POST", "PUT"};
static const char *const types[] = {"application/json", "image/webp", "video/mp4", "text/html"};
static const char *const causes[] = {"normal", "normal", "idle_timeout", "handover",
                                     "radio_link_failure"};
static const char *const plans[] = {"postpaid-unlimited", "prepaid-basic", "family-shared",
                                    "enterprise"};
static const unsigned statuses[] = {200, 200, 200, 200, 206, 304, 302, 404, 500};

/* Below `bound`, and far more often small than large. */
static unsigned skewed(uint64_t *random, uint64_t bound)
{
    double unit = (double)(seeded_next(random) >> 11) / (double)((uint64_t)1 << 53);
    return (unsigned)(unit * unit * unit * (double)bound);
}

static unsigned below(uint64_t *random, uint64_t bound)
{
    return (unsigned)seeded_below(random, bound);
}

static void put_time(struct buf *out, const char *name, int64_t micros)
{
    uint8_t text[TIMESTAMP_MAX_BYTES];
    uint8_t *end =
        timestamp_print(text, micros, (struct time_style){.zone_minutes = ZONE_Z, .digits = 3});
    buf_printf(out, "\"%s\":\"%.*s\",", name, (int)(end - text), (const char *)text);
}

static void put_number(struct buf *out, const char *name, int64_t value)
{
    buf_printf(out, "\"%s\":%" PRId64 ",", name, value);
}

static void put_text(struct buf *out, const char *name, const char *value)
{
    buf_printf(out, "\"%s\":\"%s\",", name, value);
}

/* A subscriber, a cell and a host each have fixed traits, drawn from a generator of their own. */
static void put_subscriber(struct buf *out, uint64_t traits)
{
    buf_printf(out, "\"imsi\":\"46000%010u\",", below(&traits, 4000000000));
    buf_printf(out, "\"msisdn\":\"8613%09u\",", below(&traits, 1000000000));
    unsigned model = skewed(&traits, 120);
    buf_printf(out, "\"imei\":\"86%06u%07u\",", model * 7919 % 1000000, below(&traits, 10000000));
    put_text(out, "plan", PICK(&traits, plans));
    buf_printf(out, "\"roaming\":%s,", below(&traits, 20) ? "false" : "true");
    put_text(out, "device_vendor", vendors[model % COUNT_OF(vendors)]);
    buf_printf(out, "\"device_model\":\"M%03u\",", model);
    put_number(out, "os_version", 15 - model % 5);
    buf_printf(out, "\"user_agent\":\"Mozilla/5.0 (Linux; Android %u; M%03u) Chrome/%u.0\",",
               15 - model % 5, model, 140 - skewed(&traits, 12));
    buf_printf(out, "\"client_ip\":\"2001:db8::%x\",", below(&traits, 65536));
}

static void put_cell(struct buf *out, uint64_t cell)
{
    uint64_t traits = cell;
    unsigned province = skewed(&traits, COUNT_OF(provinces));
    put_text(out, "province", provinces[province]);
    put_number(out, "city_code", province * 100 + below(&traits, 15));
    put_number(out, "cell_id", (int64_t)cell + 100000);
    put_number(out, "tac", (int64_t)cell / 64 + 4096);
    put_text(out, "rat", PICK(&traits, radios));
    put_number(out, "band", 1 + skewed(&traits, 8) * 10);
    buf_printf(out, "\"lat\":%u.%03u,", 22 + province / 2, below(&traits, 1000));
    buf_printf(out, "\"lon\":%u.%03u,", 100 + province % 20, below(&traits, 1000));
    put_number(out, "upf", province);
}

static void put_request(struct buf *out, uint64_t *random)
{
    unsigned host = skewed(random, HOSTS);
    const char *category = categories[host % COUNT_OF(categories)];
    put_number(out, "app_id", 1000 + host / 4);
    put_text(out, "app_category", category);
    buf_printf(out, "\"host\":\"%s%u.example.com\",", category, host);
    buf_printf(out, "\"url\":\"/api/v%u/%s/", 1 + host % 3, PICK(random, words));
    buf_printf(out, "%s?id=", PICK(random, words));
    buf_printf(out, "%u&sig=", skewed(random, 5000000));
    buf_printf(out, "%016" PRIx64 "\",", seeded_next(random));
    put_text(out, "method", PICK(random, methods));
    put_number(out, "status", PICK(random, statuses));
    put_text(out, "content_type", PICK(random, types));
    buf_printf(out, "\"server_ip\":\"203.0.113.%u\",", host % 250);
    put_number(out, "server_port", host % 16 ? 443 : 80);
    put_number(out, "client_port", 32768 + below(random, 28000));
    put_text(out, "protocol", host % 5 ? "TCP" : "QUIC");
    put_text(out, "tls_version", host % 7 ? "1.3" : "1.2");
}

static void put_counters(struct buf *out, uint64_t *random)
{
    static const struct {
        const char *name;
        unsigned bound;
    } counters[] = {
        {"retransmits", 12}, {"rtt_ms", 300},        {"jitter_ms", 40}, {"dns_ms", 120},
        {"connect_ms", 250}, {"first_byte_ms", 900}, {"handovers", 3},  {"qos_class", 9},
        {"stalls", 3},       {"slice_id", 4},
    };
    unsigned up = 200 + skewed(random, 60000);
    unsigned down = 400 + skewed(random, 4000000);
    put_number(out, "tunnel_id", below(random, UINT32_MAX));
    put_number(out, "charging_id", below(random, UINT32_MAX));
    put_number(out, "tcp_seq", below(random, UINT32_MAX));
    put_number(out, "flow_id", below(random, UINT32_MAX));
    put_number(out, "bytes_up", up);
    put_number(out, "bytes_down", down);
    put_number(out, "packets_up", up / 600 + 1);
    put_number(out, "packets_down", down / 1350 + 1);
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        put_number(out, counters[i].name, skewed(random, counters[i].bound));
    put_number(out, "rsrp_dbm", -70 - (int64_t)skewed(random, 50));
    buf_printf(out, "\"sinr_db\":%.1f,", 25.0 - skewed(random, 300) / 10.0);
}

void session_log_next(struct session_logs *logs, struct buf *out)
{
    uint64_t *random = &logs->random;
    int64_t end = FIRST_MICROS + logs->count++ * MICROS_APART;
    int64_t duration_ms = 20 + skewed(random, 120000);
    buf_printf(out, "{\"session_id\":\"%016" PRIx64 "\",", seeded_next(random));
    buf_printf(out, "\"trace_id\":\"%016" PRIx64, seeded_next(random));
    buf_printf(out, "%016" PRIx64 "\",", seeded_next(random));
    put_time(out, "start_time", end - duration_ms * 1000);
    put_time(out, "end_time", end);
    put_number(out, "duration_ms", duration_ms);
    put_subscriber(out, skewed(random, SUBSCRIBERS));
    put_cell(out, skewed(random, CELLS));
    put_request(out, random);
    put_counters(out, random);
    if (below(random, 50) == 0)
        put_number(out, "error_code", 100 + skewed(random, 30));
    else
        buf_put_text(out, "\"error_code\":null,");
    buf_printf(out, "\"end_cause\":\"%s\"}", PICK(random, causes));
}
