package dbtest

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// mongoDB is MongoDB's own driver, which finds the set from the Service and then follows its primary.
type mongoDB struct {
	options func(host string) *options.ClientOptions
	set     *mongo.Client
}

func connectMongoDB(s *Site) Client {
	root := options.Credential{Username: "root", Password: s.Password("root")}
	m := mongoDB{options: func(host string) *options.ClientOptions {
		return options.Client().SetHosts([]string{host + ":27017"}).SetDialer(s).SetAuth(root)
	}}
	var err error
	m.set, err = mongo.Connect(m.options(s.workload()).SetReplicaSet(s.workload()))
	s.Must(err)
	s.T.Cleanup(func() { _ = m.set.Disconnect(s.T.Context()) })
	return m
}

// write has the server's default write concern, which is a majority.
func (m mongoDB) write(ctx context.Context, key int) error {
	_, err := m.set.Database("app").Collection("writes").InsertOne(ctx, bson.M{"_id": key})
	return err
}

func (m mongoDB) Keys(ctx context.Context, pod string) (keys []int, err error) {
	member, err := mongo.Connect(m.options(pod).SetDirect(true))
	if err != nil {
		return nil, err
	}
	defer func() { _ = member.Disconnect(ctx) }()
	err = member.Database("app").Collection("writes").Distinct(ctx, "_id", bson.M{}).Decode(&keys)
	return keys, err
}

func (m mongoDB) members(ctx context.Context) (pods []string, leader string, err error) {
	var status struct {
		Members []struct {
			Name  string
			State string `bson:"stateStr"`
		}
		Voters int `bson:"votingMembersCount"`
	}
	err = m.set.Database("admin").RunCommand(ctx, bson.M{"replSetGetStatus": 1}).Decode(&status)
	for _, member := range status.Members {
		if pods = append(pods, PodOf(member.Name)); member.State == "PRIMARY" {
			leader = PodOf(member.Name)
		} else if member.State != "SECONDARY" {
			err = errors.Join(err, fmt.Errorf("%s is %s", member.Name, member.State))
		}
	}
	if err == nil && (leader == "" || status.Voters != len(pods)) {
		err = fmt.Errorf("the primary is %q, and %d members vote", leader, status.Voters)
	}
	return pods, leader, err
}
