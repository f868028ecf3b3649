// Drives franz-go or sarama by lines of JSON, as matrix.py describes.
package main

import (
	"encoding/json"
	"fmt"
	"os"
)

// Bytes travel as Latin-1 text, and nil as null.
type latin []byte

func (bytes latin) MarshalJSON() ([]byte, error) {
	if bytes == nil {
		return []byte("null"), nil
	}
	runes := make([]rune, len(bytes))
	for i, b := range bytes {
		runes[i] = rune(b)
	}
	return json.Marshal(string(runes))
}

func (bytes *latin) UnmarshalJSON(data []byte) error {
	var text *string
	if err := json.Unmarshal(data, &text); err != nil || text == nil {
		return err
	}
	*bytes = latin{}
	for _, r := range *text {
		*bytes = append(*bytes, byte(r))
	}
	return nil
}

// It travels as a list of two.
type header struct {
	name  string
	value latin
}

func (h header) MarshalJSON() ([]byte, error) {
	return json.Marshal([]any{h.name, h.value})
}

func (h *header) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&h.name, &h.value})
}

type message struct {
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       latin    `json:"key"`
	Value     latin    `json:"value"`
	Headers   []header `json:"headers"`
}

type request struct {
	Action, Topic, Target, Group string
	Partitions                   int32
	Count                        int
	Offset                       int64
	Commit                       bool
	Settings                     map[string]*string
	Messages                     []message
}

type description struct {
	Partitions int               `json:"partitions"`
	Given      map[string]string `json:"given"`
}

// A failure unwinds to answer, which reports it.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func answer(serve func(string, request) any, broker string, r request) (reply map[string]any) {
	defer func() {
		if failure := recover(); failure != nil {
			reply = map[string]any{"error": fmt.Sprint(failure)}
		}
	}()
	return map[string]any{"result": serve(broker, r)}
}

func main() {
	serve := map[string]func(string, request) any{"franz-go": serveFranz, "sarama": serveSarama}
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for input.More() {
		var r request
		check(input.Decode(&r))
		check(output.Encode(answer(serve[os.Args[1]], os.Args[2], r)))
	}
}
