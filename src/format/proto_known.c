/* What is known of Protobuf's types beforehand: scalars, well-known messages, and the files that
 * Confluent's serializers import without registering them. */
#include "format/wire_languages.h"

static const struct scalar {
    const char *base;
    enum wire_coding coding;
    enum wire_meaning meaning;
    enum field_type column;
    int32_t precision;
} scalars[] = {
    {"bool", CODING_VARINT, MEANS_BOOLEAN, TYPE_BOOLEAN},
    {"int32", CODING_VARINT, MEANS_INT, TYPE_INT},
    {"sint32", CODING_ZIGZAG, MEANS_INT, TYPE_INT},
    {"sfixed32", CODING_FIXED32, MEANS_INT, TYPE_INT},
    {"uint32", CODING_VARINT, MEANS_UNSIGNED_INT, TYPE_LONG},
    {"fixed32", CODING_FIXED32, MEANS_UNSIGNED_INT, TYPE_LONG},
    {"int64", CODING_VARINT, MEANS_LONG, TYPE_LONG},
    {"sint64", CODING_ZIGZAG, MEANS_LONG, TYPE_LONG},
    {"sfixed64", CODING_FIXED64, MEANS_LONG, TYPE_LONG},
    {"uint64", CODING_VARINT, MEANS_UNSIGNED_LONG, TYPE_DECIMAL, 20},
    {"fixed64", CODING_FIXED64, MEANS_UNSIGNED_LONG, TYPE_DECIMAL, 20},
    {"float", CODING_FIXED32, MEANS_FLOAT, TYPE_FLOAT},
    {"double", CODING_FIXED64, MEANS_DOUBLE, TYPE_DOUBLE},
    {"string", CODING_DELIMITED, MEANS_STRING, TYPE_STRING},
    {"bytes", CODING_DELIMITED, MEANS_BYTES, TYPE_BINARY},
    {"enum", CODING_VARINT, MEANS_SYMBOL, TYPE_STRING},
    {"message", CODING_DELIMITED},
};

static const struct well_known {
    const char *name;
    size_t fields;
    enum wire_meaning meaning;
    enum field_type column;
} messages[] = {
    {"google.protobuf.Timestamp", 2, MEANS_TIMESTAMP_MESSAGE, TYPE_TIMESTAMPTZ},
    {"google.type.Date", 3, MEANS_DATE_MESSAGE, TYPE_DATE},
    {"google.type.TimeOfDay", 4, MEANS_TIME_MESSAGE, TYPE_TIME},
    {"google.protobuf.Struct", 1, MEANS_JSON, TYPE_STRING},
    {"google.protobuf.ListValue", 1, MEANS_JSON, TYPE_STRING},
    {"google.protobuf.Value", 6, MEANS_JSON, TYPE_STRING},
};

#define META_OPTION(kind, name) \
    "extend google.protobuf." kind "Options { Meta " name "_meta = 1088; }"
#define CONFLUENT_DECIMAL \
    "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"

static const struct builtin {
    const char *name;
    const char *package;
    const char *text;
} builtins[] = {
    {"confluent/meta.proto", "confluent",
     "import 'google/protobuf/descriptor.proto';"
     "message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }"
     /* */ META_OPTION("File", "file") META_OPTION("Message", "message") META_OPTION(
         "Field", "field") META_OPTION("Enum", "enum") META_OPTION("EnumValue", "enum_value")},
    {"confluent/type/decimal.proto", "confluent.type", CONFLUENT_DECIMAL},
    {"confluent/types/decimal.proto", "confluent.type", CONFLUENT_DECIMAL},
    {"google/type/calendar_period.proto", "google.type",
     "enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0; DAY = 1; WEEK = 2; FORTNIGHT = 3;"
     "MONTH = 4; QUARTER = 5; HALF = 6; YEAR = 7; }"},
    {"google/type/color.proto", "google.type",
     "import 'google/protobuf/wrappers.proto'; message Color { float red = 1; float green = 2;"
     "float blue = 3; google.protobuf.FloatValue alpha = 4; }"},
    {"google/type/date.proto", "google.type",
     "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"},
    {"google/type/datetime.proto", "google.type",
     "import 'google/protobuf/duration.proto'; message DateTime { int32 year = 1; int32 month = 2;"
     "int32 day = 3; int32 hours = 4; int32 minutes = 5; int32 seconds = 6; int32 nanos = 7;"
     "oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }"
     "message TimeZone { string id = 1; string version = 2; }"},
    {"google/type/dayofweek.proto", "google.type",
     "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3;"
     "THURSDAY = 4; FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }"},
    {"google/type/decimal.proto", "google.type", "message Decimal { string value = 1; }"},
    {"google/type/expr.proto", "google.type",
     "message Expr { string expression = 1; string title = 2; string description = 3;"
     "string location = 4; }"},
    {"google/type/fraction.proto", "google.type",
     "message Fraction { int64 numerator = 1; int64 denominator = 2; }"},
    {"google/type/interval.proto", "google.type",
     "import 'google/protobuf/timestamp.proto'; message Interval {"
     "google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }"},
    {"google/type/latlng.proto", "google.type",
     "message LatLng { double latitude = 1; double longitude = 2; }"},
    {"google/type/localized_text.proto", "google.type",
     "message LocalizedText { string text = 1; string language_code = 2; }"},
    {"google/type/money.proto", "google.type",
     "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"},
    {"google/type/month.proto", "google.type",
     "enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4; MAY = 5;"
     "JUNE = 6; JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11; DECEMBER = 12; "
     "}"},
    {"google/type/phone_number.proto", "google.type",
     "message PhoneNumber { message ShortCode { string region_code = 1; string number = 2; }"
     "oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; }"},
    {"google/type/postal_address.proto", "google.type",
     "message PostalAddress { int32 revision = 1; string region_code = 2; string language_code = 3;"
     "string postal_code = 4; string sorting_code = 5; string administrative_area = 6;"
     "string locality = 7; string sublocality = 8; repeated string address_lines = 9;"
     "repeated string recipients = 10; string organization = 11; }"},
    {"google/type/quaternion.proto", "google.type",
     "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"},
    {"google/type/timeofday.proto", "google.type",
     "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3;"
     "int32 nanos = 4; }"},
};

bool proto_builtin(const char *name, struct buf *out)
{
    for (const struct builtin *row = builtins; row < builtins + COUNT_OF(builtins); row++)
        if (strcmp(row->name, name) == 0)
            buf_printf(out, "syntax = 'proto3'; package %s; %s", row->package, row->text);
    return out->size > 0;
}

void proto_describe(struct wire_type *type)
{
    for (const struct scalar *row = scalars; row < scalars + COUNT_OF(scalars); row++) {
        if (strcmp(row->base, type->base) != 0)
            continue;
        type->scalar = (struct wire_scalar){row->coding, row->meaning};
        type->column = row->column;
        type->precision = row->precision;
    }
}

void proto_check_well_known(struct wire_type *message)
{
    for (const struct well_known *row = messages; row < messages + COUNT_OF(messages); row++) {
        if (strcmp(row->name, message->name) == 0 && row->fields == message->fields.count) {
            message->scalar.meaning = row->meaning;
            message->column = row->column;
        }
    }
    const char *ending = strstr(message->name, "Value");
    message->is_wrapper =
        view_starts_with(view_text(message->name), view_text("google.protobuf.")) &&
        ending != NULL && strcmp(ending, "Value") == 0 && message->fields.count == 1 &&
        message->fields.items[0].has_implied;
}
