package store

const Schema = schema

var SeqPart = seqPart

func (tx *Tx) SetCursorRow(c Cursor) { tx.setRow(key(tableCursor), c) }

func (tx *Tx) SpoilDecidedRow(namespace, cluster string) error {
	return tx.table.Set(key(tableDecided, namespace, cluster), []byte("{"))
}
