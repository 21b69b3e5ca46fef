package xxl

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/secondhand-scheduler/secondhand/pkg/job"
	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var errID = problem.Template{Code: "xxl.id", Message: `"{value}" is not an id`, Fix: "write whole numbers from 1 up, separated by commas"}

var notInName = regexp.MustCompile(`^[^\pL\pN]+|[^\pL\pM\pN._-]+`)

// JobName names a job that came from XXL-JOB, where jobs have only ids.
func JobName(id job.ID) string { return fmt.Sprintf("xxl-%d", id) }

// GroupName returns a valid group name that is not taken: the appname where it can be, since appnames may repeat.
// An id of zero stands for a group that has none yet.
func GroupName(app string, id int32, taken func(string) bool) string {
	const suffixRoom = 12
	stem := strings.Trim(notInName.ReplaceAllString(job.Clip(app, job.MaxName-suffixRoom), "-"), "-")
	if stem == "" {
		stem = "xxl"
	}
	name := stem
	for n := max(int64(id), 2); taken(name); n++ {
		name = fmt.Sprintf("%s-%d", stem, n)
	}
	return name
}

// Split reads a comma list, without blanks and repeats.
func Split(list string) (items []string) {
	seen := map[string]bool{"": true}
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); !seen[item] {
			seen[item], items = true, append(items, item)
		}
	}
	return items
}

// ParseIDs reads a comma list of ids, such as childJobId or a user's permission.
func ParseIDs[ID ~int32](field, list string) (ids []ID, _ error) {
	seen := map[int64]bool{}
	for _, item := range Split(list) {
		id, err := strconv.ParseInt(item, 10, 32)
		if err != nil || id < 1 {
			return nil, errID.At(field, problem.Args{"value": item})
		}
		if !seen[id] {
			seen[id], ids = true, append(ids, ID(id))
		}
	}
	return ids, nil
}

// JoinIDs writes a comma list of ids.
func JoinIDs[ID ~int32](ids []ID) string {
	items := make([]string, len(ids))
	for i, id := range ids {
		items[i] = strconv.Itoa(int(id))
	}
	return strings.Join(items, ",")
}
