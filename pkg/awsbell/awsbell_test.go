package awsbell

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// fake is as much of SQS and STS as Bells use.
type fake struct {
	sync.Mutex
	rings    map[string]int // by queue
	policies []string
	validFor time.Duration
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.Lock()
	defer f.Unlock()
	if r.FormValue("Action") == "AssumeRole" {
		f.policies = append(f.policies, r.FormValue("Policy"))
		fmt.Fprintf(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>",
			time.Now().Add(f.validFor).UTC().Format(time.RFC3339))
		return
	}
	var in struct {
		QueueName, QueueURL string
		Entries             []struct{}
	}
	_ = json.NewDecoder(r.Body).Decode(&in)
	if _, exists := f.rings[in.QueueURL]; in.QueueName != "" {
		f.rings[in.QueueName] += 0
		fmt.Fprintf(w, `{"QueueUrl":%q}`, in.QueueName)
	} else if exists {
		f.rings[in.QueueURL] += len(in.Entries)
		fmt.Fprint(w, `{}`)
	} else {
		http.Error(w, `{"__type":"com.amazonaws.sqs#QueueDoesNotExist"}`, http.StatusBadRequest)
	}
}

func start(t *testing.T, prefix string) (*Bells, *fake) {
	f := &fake{rings: map[string]int{}}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	return New(aws.Config{Region: "cn-north-1", BaseEndpoint: &server.URL, Credentials: aws.AnonymousCredentials{}}, prefix, "arn:aws-cn:iam::123456789012:role/bell"), f
}

func TestRing(t *testing.T) {
	prefix, group := strings.Repeat("p", 62), "营销.eu"
	bells, f := start(t, prefix)
	name := prefix + digest(group)
	if !regexp.MustCompile(`^[\w-]{1,80}$`).MatchString(name) {
		t.Errorf("SQS would refuse the name %s", name)
	}
	for n, want := range map[int]int{0: 0, 3: 3, 500: 10} {
		before := f.rings[name]
		if err := bells.Ring(t.Context(), group, n); err != nil || f.rings[name]-before != want {
			t.Errorf("ringing %d sent %d with error %v, want %d", n, f.rings[name]-before, err, want)
		}
	}
	clear(f.rings)
	if first, second := bells.Ring(t.Context(), group, 1), bells.Ring(t.Context(), group, 1); first == nil || second != nil {
		t.Errorf("rings after the queue's deletion gave %v and %v, want an error and then a new queue", first, second)
	}
}

func TestOffersAreForOneQueueAndKeptWhileFresh(t *testing.T) {
	for validFor, want := range map[time.Duration]int{15 * time.Minute: 2, 4 * time.Minute: 3} {
		bells, f := start(t, "s_bell_")
		f.validFor = validFor
		for _, group := range []string{"a", "a", "b"} {
			offer, err := bells.Offer(t.Context(), group)
			if err != nil {
				t.Fatal(err)
			}
			policy := f.policies[len(f.policies)-1]
			if offer.QueueURL != "s_bell_"+digest(group) || !strings.Contains(policy, `"Resource":"arn:aws-cn:sqs:cn-north-1:123456789012:`+offer.QueueURL+`"`) {
				t.Errorf("group %s got the queue %s under the policy %s", group, offer.QueueURL, policy)
			}
		}
		if len(f.policies) != want {
			t.Errorf("with sessions of %v, STS was asked %d times, want %d", validFor, len(f.policies), want)
		}
	}
}
