package follow

// Position is a record's place in a topic. A row keeps the position of the last input that it has applied.
type Position struct {
	// TopicID keeps the offsets of a topic that was made again from looking old.
	TopicID   string `json:"topicId"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}
