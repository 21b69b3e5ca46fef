AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: A function and a queue for Secondhand's jobs to call.

Parameters:
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
    Description: Give the same value to sam build and sam deploy. An emulator needs its host's.

Resources:
  GreetFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${AWS::StackName}-greet
      CodeUri: .
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      Timeout: 10

  InboxQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-inbox
      SqsManagedSseEnabled: true

Outputs:
  FunctionArn:
    Description: Add it to the scheduler's AllowedFunctions.
    Value: !GetAtt GreetFunction.Arn
  QueueArn:
    Description: Add it to the scheduler's AllowedQueues.
    Value: !GetAtt InboxQueue.Arn
  QueueUrl:
    Description: Where the jobs' messages arrive.
    Value: !Ref InboxQueue
