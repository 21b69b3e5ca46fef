package work

import "encoding/json"

// Merged is the rows of a batch whose variables are equal.
type Merged struct {
	Variables map[string]string
	Rows      []Row
}

// Merge groups rows by their variables. The groups, and the rows in each, keep the order of rows.
func Merge(rows []Row) []Merged {
	var groups []Merged
	places := map[string]int{}
	for _, row := range rows {
		var key []byte
		if len(row.Variables) > 0 {
			key, _ = json.Marshal(row.Variables) // strings always encode, and the names are sorted
		}
		at, seen := places[string(key)]
		if !seen {
			at = len(groups)
			places[string(key)] = at
			groups = append(groups, Merged{Variables: row.Variables})
		}
		groups[at].Rows = append(groups[at].Rows, row)
	}
	return groups
}
