/* Submits so many dispatches that the driver chains batches, and an event that the GPU sets. */
#include <stdio.h>
#include <stdlib.h>
#include <vulkan/vulkan.h>

#define CHECK(call) ((call) >= VK_SUCCESS ? (void)0 : (puts(#call), exit(1)))
#define INFO(type, tag, ...) (&(type){.sType = VK_STRUCTURE_TYPE_##tag, __VA_ARGS__})

/* A compute shader that does nothing, with one instruction on each line. */
static const uint32_t shader[] = {
    0x07230203, 0x00010000, 0, 5, 0,
    2 << 16 | 17, 1,                    /* OpCapability Shader */
    3 << 16 | 14, 0, 1,                 /* OpMemoryModel Logical GLSL450 */
    4 << 16 | 15, 5, 1, 'k',            /* OpEntryPoint GLCompute %1 "k" */
    6 << 16 | 16, 1, 17, 8, 1, 1,       /* OpExecutionMode %1 LocalSize 8 1 1 */
    2 << 16 | 19, 2,                    /* %2 = OpTypeVoid */
    3 << 16 | 33, 3, 2,                 /* %3 = OpTypeFunction %2 */
    5 << 16 | 54, 2, 1, 0, 3,           /* %1 = OpFunction %2 None %3 */
    2 << 16 | 248, 4,                   /* %4 = OpLabel */
    1 << 16 | 253,                      /* OpReturn */
    1 << 16 | 56,                       /* OpFunctionEnd */
};

int main(void) {
    VkInstance instance;
    VkPhysicalDevice gpu;
    VkPhysicalDeviceProperties properties;
    CHECK(vkCreateInstance(INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO), NULL, &instance));
    CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &gpu));
    vkGetPhysicalDeviceProperties(gpu, &properties);
    puts(properties.deviceName);

    VkDevice device;
    VkQueue queue;
    VkDeviceQueueCreateInfo *queues = INFO(VkDeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO,
                                           .queueCount = 1, .pQueuePriorities = &(float){1});
    CHECK(vkCreateDevice(gpu, INFO(VkDeviceCreateInfo, DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                                   .pQueueCreateInfos = queues), NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);

    VkComputePipelineCreateInfo *compute = INFO(VkComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO,
        .stage = *INFO(VkPipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO,
                       .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "k"));
    VkPipeline pipeline;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkEvent event;
    VkFence fence;
    CHECK(vkCreateShaderModule(device, INFO(VkShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO,
                               .codeSize = sizeof shader, .pCode = shader), NULL, &compute->stage.module));
    CHECK(vkCreatePipelineLayout(device, INFO(VkPipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO),
                                 NULL, &compute->layout));
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, compute, NULL, &pipeline));
    CHECK(vkCreateEvent(device, INFO(VkEventCreateInfo, EVENT_CREATE_INFO), NULL, &event));
    CHECK(vkCreateFence(device, INFO(VkFenceCreateInfo, FENCE_CREATE_INFO), NULL, &fence));
    CHECK(vkCreateCommandPool(device, INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO), NULL, &pool));
    CHECK(vkAllocateCommandBuffers(device, INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO,
                                   .commandPool = pool, .commandBufferCount = 1), &commands));

    CHECK(vkBeginCommandBuffer(commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO)));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    for (uint32_t groups = 1; groups <= 200; groups++) vkCmdDispatch(commands, groups, 2, 3);
    vkCmdSetEvent(commands, event, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
    CHECK(vkEndCommandBuffer(commands));
    for (int round = 0; round < 3; round++) {
        CHECK(vkResetEvent(device, event));
        CHECK(vkQueueSubmit(queue, 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = 1,
                                           .pCommandBuffers = &commands), fence));
        CHECK(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX));
        CHECK(vkResetFences(device, 1, &fence));
        printf("event %s\n", vkGetEventStatus(device, event) == VK_EVENT_SET ? "set" : "not set");
    }
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
}
