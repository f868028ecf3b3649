// Compiles Protobuf schemas by way of libprotobuf. No exception leaves it.
#include <google/protobuf/compiler/parser.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <openssl/evp.h>

#include <algorithm>
#include <bit>
#include <map>
#include <stdexcept>

extern "C" {
#include "format/wire_languages.h"
}

namespace proto = google::protobuf;

namespace
{

struct first_error : proto::io::ErrorCollector, proto::DescriptorPool::ErrorCollector {
    std::string text;

    void RecordError(int line, proto::io::ColumnNumber, absl::string_view message) override
    {
        if (text.empty())
            text = "line " + std::to_string(line + 1) + ": " + std::string(message);
    }

    void RecordError(absl::string_view, absl::string_view element, const proto::Message *,
                     ErrorLocation, absl::string_view message) override
    {
        if (text.empty())
            text = std::string(element) + ": " + std::string(message);
    }
};

struct view view_of_string(absl::string_view text)
{
    return view_of(text.data(), text.size());
}

bool parse_serialized(struct view text, proto::FileDescriptorProto &file)
{
    std::vector<uint8_t> bytes(text.size + 1);
    int size = EVP_DecodeBlock(bytes.data(), text.data, static_cast<int>(text.size));
    for (size_t end = text.size; end > 0 && text.data[end - 1] == '='; end--)
        size--;
    return size > 0 && file.ParseFromString({reinterpret_cast<char *>(bytes.data()), size_t(size)});
}

// Java's serializer spells a map's entry out, which the parser refuses. So the option goes through
// it in the guise of an extension.
void disguise_map_entries(std::string &text)
{
    const std::string plain = "option map_entry";
    std::string changed;
    size_t done = 0;
    for (size_t at; (at = text.find(plain, done)) != std::string::npos; done = at + plain.size())
        changed.append(text, done, at - done).append("option (map_entry)");
    text = changed.append(text, done);
}

void restore_map_entries(proto::DescriptorProto &message)
{
    for (auto &nested : *message.mutable_nested_type())
        restore_map_entries(nested);
    for (int i = 0; i < message.options().uninterpreted_option_size(); i++) {
        const auto &option = message.options().uninterpreted_option(i);
        if (option.name_size() != 1 || option.name(0).name_part() != "map_entry")
            continue;
        message.mutable_options()->set_map_entry(option.identifier_value() == "true");
        message.mutable_options()->mutable_uninterpreted_option()->DeleteSubrange(i--, 1);
    }
}

bool states_syntax(const std::string &text)
{
    first_error ignored;
    proto::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
    proto::io::Tokenizer tokens(&stream, &ignored);
    return tokens.Next() &&
           (tokens.current().text == "syntax" || tokens.current().text == "edition");
}

// libprotobuf interprets options by recursion.
void limit_options(const proto::Message &message)
{
    if (const auto *option = proto::DynamicCastMessage<proto::UninterpretedOption>(&message)) {
        auto opens = [](char byte) { return byte == '{' || byte == '<'; };
        if (option->name_size() + std::ranges::count_if(option->aggregate_value(), opens) > 500)
            throw std::invalid_argument("an option has more than 500 messages in it");
    }
    const proto::Reflection *reflection = message.GetReflection();
    std::vector<const proto::FieldDescriptor *> fields;
    reflection->ListFields(message, &fields);
    for (const auto *field : fields) {
        if (field->message_type() != nullptr && !field->is_repeated())
            limit_options(reflection->GetMessage(message, field));
        else if (field->message_type() != nullptr)
            for (int i = 0; i < reflection->FieldSize(message, field); i++)
                limit_options(reflection->GetRepeatedMessage(message, field, i));
    }
}

proto::FileDescriptorProto parse(const std::string &name, struct view source)
{
    proto::FileDescriptorProto file;
    if (!parse_serialized(source, file)) {
        file.Clear();
        std::string text(reinterpret_cast<const char *>(source.data), source.size);
        disguise_map_entries(text);
        // With no statement of its syntax, the parser would write a warning to standard error.
        if (!states_syntax(text))
            text.insert(0, "syntax = \"proto2\"; ");
        first_error error;
        proto::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
        proto::io::Tokenizer tokens(&stream, &error);
        proto::compiler::Parser parser;
        parser.RecordErrorsTo(&error);
        if (!parser.Parse(&tokens, &file) || !error.text.empty())
            throw std::invalid_argument(error.text);
        for (auto &message : *file.mutable_message_type())
            restore_map_entries(message);
    }
    file.set_name(name);
    file.clear_source_code_info();
    limit_options(file);
    return file;
}

// Fields go by number, but those of a oneof stay together. Messages keep their order, since records
// name them by position.
void sort_fields(proto::DescriptorProto &message)
{
    std::map<int, int> oneof_starts;
    for (const auto &field : message.field()) {
        if (!field.has_oneof_index())
            continue;
        int &start = oneof_starts.try_emplace(field.oneof_index(), field.number()).first->second;
        start = std::min(start, field.number());
    }
    auto rank = [&](const proto::FieldDescriptorProto *field) {
        int number = field->number();
        return std::pair(field->has_oneof_index() ? oneof_starts[field->oneof_index()] : number,
                         number);
    };
    std::sort(message.mutable_field()->pointer_begin(), message.mutable_field()->pointer_end(),
              [&](auto *a, auto *b) { return rank(a) < rank(b); });
    for (auto &nested : *message.mutable_nested_type())
        sort_fields(nested);
}

void normalize_file(proto::FileDescriptorProto &file)
{
    if (file.public_dependency().empty() && file.weak_dependency().empty())
        std::sort(file.mutable_dependency()->begin(), file.mutable_dependency()->end());
    for (auto &message : *file.mutable_message_type())
        sort_fields(message);
}

const proto::FileDescriptor *build(proto::DescriptorPool &pool,
                                   const proto::FileDescriptorProto &file)
{
    for (const std::string &name : file.dependency()) {
        if (pool.FindFileByName(name) != nullptr)
            continue;
        OWNED(buf_free) struct buf text = {};
        const proto::FileDescriptor *known =
            name.starts_with("google/protobuf/")
                ? proto::DescriptorPool::generated_pool()->FindFileByName(name)
                : nullptr;
        proto::FileDescriptorProto builtin;
        if (known != nullptr)
            known->CopyTo(&builtin);
        else if (proto_builtin(name.c_str(), &text))
            builtin = parse(name, buf_view(&text));
        else
            throw std::invalid_argument("the import " + name + " is not among the references");
        build(pool, builtin);
    }
    first_error error;
    const proto::FileDescriptor *built = pool.BuildFileCollectingErrors(file, &error);
    if (built == nullptr)
        throw std::invalid_argument(error.text);
    return built;
}

uint64_t default_number(const proto::FieldDescriptor *field)
{
    switch (field->cpp_type()) {
    case proto::FieldDescriptor::CPPTYPE_INT32:
        return static_cast<uint64_t>(field->default_value_int32());
    case proto::FieldDescriptor::CPPTYPE_INT64:
        return static_cast<uint64_t>(field->default_value_int64());
    case proto::FieldDescriptor::CPPTYPE_UINT32:
        return field->default_value_uint32();
    case proto::FieldDescriptor::CPPTYPE_UINT64:
        return field->default_value_uint64();
    case proto::FieldDescriptor::CPPTYPE_FLOAT:
        return std::bit_cast<uint32_t>(field->default_value_float());
    case proto::FieldDescriptor::CPPTYPE_DOUBLE:
        return std::bit_cast<uint64_t>(field->default_value_double());
    case proto::FieldDescriptor::CPPTYPE_BOOL:
        return field->default_value_bool();
    case proto::FieldDescriptor::CPPTYPE_ENUM:
        return static_cast<uint64_t>(field->default_value_enum()->number());
    default:
        return 0;
    }
}

// Messages wait in a queue, since a chain of them could be longer than the stack.
struct translation {
    struct wire_schema *schema;
    std::map<const void *, struct wire_type *> known;
    std::vector<const proto::Descriptor *> waiting;

    const char *keep(absl::string_view name) const
    {
        if (name.size() > WIRE_NAME_MAX_BYTES)
            throw std::invalid_argument("a name has more than 1,024 bytes");
        return arena_text(&schema->arena, view_of_string(name));
    }

    template <typename Item> Item *array(size_t count) const
    {
        return static_cast<Item *>(arena_alloc(&schema->arena, count * sizeof(Item[1])));
    }

    struct wire_type *message(const proto::Descriptor *source)
    {
        struct wire_type *&type = known[source];
        if (type == nullptr) {
            type = wire_type_new(schema, source->options().map_entry() ? WIRE_MAP : WIRE_RECORD,
                                 "message", source->field_count());
            type->name = keep(source->full_name());
            proto_describe(type);
            waiting.push_back(source);
        }
        return type;
    }

    struct wire_type *enumeration(const proto::EnumDescriptor *source)
    {
        struct wire_type *&type = known[source];
        if (type != nullptr)
            return type;
        type = wire_type_new(schema, WIRE_SCALAR, "enum", 0);
        type->name = keep(source->full_name());
        proto_describe(type);
        std::map<int, absl::string_view> names; // of aliases, the first counts
        for (int i = 0; i < source->value_count(); i++)
            names.try_emplace(source->value(i)->number(), source->value(i)->name());
        struct wire_symbols &symbols = type->scalar.symbols;
        symbols.items = array<struct wire_symbol>(names.size());
        for (auto [number, name] : names)
            symbols.items[symbols.count++] = {number, view_text(keep(name))};
        return type;
    }

    struct wire_type *single(const proto::FieldDescriptor *source)
    {
        if (source->enum_type() != nullptr)
            return enumeration(source->enum_type());
        if (source->message_type() != nullptr)
            return message(source->message_type());
        struct wire_type *type = wire_type_new(schema, WIRE_SCALAR, keep(source->type_name()), 0);
        proto_describe(type);
        return type;
    }

    struct wire_field field(const proto::FieldDescriptor *source)
    {
        struct wire_field out = {.name = keep(source->name()), .type = single(source)};
        out.number = static_cast<uint32_t>(source->number());
        out.is_group = source->type() == proto::FieldDescriptor::TYPE_GROUP;
        out.packed = source->is_packed();
        out.required = source->is_required();
        if (const auto *oneof = source->real_containing_oneof()) {
            out.oneof = static_cast<uint32_t>(oneof->index() + 1);
            out.oneof_name = keep(oneof->name());
        }
        if (source->is_repeated() && !source->is_map()) {
            struct wire_type *list = wire_type_new(schema, WIRE_ARRAY, "repeated", 1);
            list->fields.items[0] = out;
            out.type = list;
        }
        bool is_entry = source->containing_type()->options().map_entry();
        out.has_implied = out.type->kind == WIRE_SCALAR && out.oneof == 0 &&
                          (!source->has_presence() || source->has_default_value() || is_entry);
        out.implied.number = default_number(source);
        if (source->cpp_type() == proto::FieldDescriptor::CPPTYPE_STRING)
            out.implied.bytes =
                arena_copy(&schema->arena, view_of_string(source->default_value_string()));
        return out;
    }

    void fill(const proto::Descriptor *source)
    {
        struct wire_type *type = known[source];
        type->oneofs = static_cast<uint32_t>(source->real_oneof_decl_count());
        type->by_number = array<const struct wire_field *>(type->fields.count);
        for (int i = 0; i < source->field_count(); i++) {
            type->fields.items[i] = field(source->field(i));
            type->by_number[i] = &type->fields.items[i];
        }
        std::sort(type->by_number, type->by_number + type->fields.count,
                  [](auto *a, auto *b) { return a->number < b->number; });
        type->nested.items = array<const struct wire_type *>(source->nested_type_count());
        for (int i = 0; i < source->nested_type_count(); i++)
            type->nested.items[type->nested.count++] = message(source->nested_type(i));
        proto_check_well_known(type);
    }

    const struct wire_type *file(const proto::FileDescriptor *source)
    {
        struct wire_type *root = wire_type_new(schema, WIRE_RECORD, "file", 0);
        root->name = keep(source->package());
        root->nested.items = array<const struct wire_type *>(source->message_type_count());
        for (int i = 0; i < source->message_type_count(); i++)
            root->nested.items[root->nested.count++] = message(source->message_type(i));
        while (!waiting.empty()) {
            const proto::Descriptor *next = waiting.back();
            waiting.pop_back();
            fill(next);
        }
        return root;
    }
};

void print(const proto::FileDescriptor *file, struct wire_schema *out)
{
    out->text = out->identity = arena_copy(&out->arena, view_of_string(file->DebugString()));
    proto::FileDescriptorProto resolved;
    file->CopyTo(&resolved);
    std::string bytes = resolved.SerializeAsString();
    auto *text = static_cast<uint8_t *>(arena_alloc(&out->arena, bytes.size() / 3 * 4 + 5));
    int size = EVP_EncodeBlock(text, view_of_string(bytes).data, static_cast<int>(bytes.size()));
    out->serialized = view_of(text, static_cast<size_t>(size));
}

} // namespace

enum status proto_schema_compile(const struct wire_sources *sources, bool normalize,
                                 struct wire_schema *out, struct error *err)
{
    try {
        proto::DescriptorPool pool;
        for (size_t i = 0; i + 1 < sources->count; i++)
            if (pool.FindFileByName(sources->items[i].name) == nullptr)
                build(pool, parse(sources->items[i].name, sources->items[i].text));
        proto::FileDescriptorProto source = parse("default", vec_last(sources)->text);
        if (normalize)
            normalize_file(source);
        const proto::FileDescriptor *file = build(pool, source);
        out->root = translation{out}.file(file);
        print(file, out);
        return OK;
    } catch (const std::exception &exception) {
        return error_set(err, ERR_INVALID, "%s", exception.what());
    }
}
